package try

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/settings"
)

// secretName matches the names that Secret Manager accepts.
var secretName = regexp.MustCompile(`^[\w-]{1,255}$`)

// readSecrets returns the secret values by name. Its errors never quote the input, because
// the user may have put a secret value where a name belongs.
func readSecrets(file string, flags []string) (map[string]string, error) {
	values := map[string]string{}
	if file != "" {
		if err := readSecretsFile(file, values); err != nil {
			return nil, err
		}
	}
	for i, flag := range flags {
		name, value, found := strings.Cut(flag, "=")
		if !found || !secretName.MatchString(name) {
			return nil, fmt.Errorf("--secret number %d must be NAME=VALUE, with the secret's name from the config", i+1)
		}
		values[name] = value
	}
	return values, nil
}

func readSecretsFile(file string, values map[string]string) error {
	data, err := settings.ReadConfig(file)
	if err != nil {
		return fmt.Errorf("--secrets-file: %w", err)
	}
	if len(data) > config.MaxBytes {
		return fmt.Errorf("%s is over %d KiB; keep only the secrets that the config names", file, config.MaxBytes>>10)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, value, found := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		value, closed := unquote(strings.TrimSpace(value))
		if !found || !closed || !secretName.MatchString(name) {
			return fmt.Errorf(`%s:%d: write NAME=VALUE on one line; in double quotes, \n is a line break`, file, i+1)
		}
		values[name] = value
	}
	return nil
}

func unquote(value string) (_ string, ok bool) {
	if rest, quoted := strings.CutPrefix(value, "'"); quoted {
		return strings.CutSuffix(rest, "'")
	}
	if strings.HasPrefix(value, `"`) {
		value, err := strconv.Unquote(value)
		return value, err == nil
	}
	return value, true
}
