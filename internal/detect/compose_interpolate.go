package detect

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
)

// A variable that has no value, or whose value is a credential, is replaced by its name between two
// private-use characters. No such mark reaches the config.
const unsetOpen, unsetClose = "\uE000", "\uE001"

var (
	unsetMark      = regexp.MustCompile(unsetOpen + `(\w*)` + unsetClose)
	errComposeText = errors.New("more than the limit of 4 MiB of text, with aliases and variables expanded")
	// defaultedVariable matches ${NAME:-value} and its relatives, and captures the name and the operator.
	defaultedVariable = regexp.MustCompile(`\$\{(\w+):?([-+])(\}?)`)
)

func hasUnset(text string) bool { return strings.Contains(text, unsetOpen) }

// interpolate fills in variables, in place. Under the keys that can report an unset variable, the
// variable leaves a mark. Anywhere else, such as in ports, the setting is removed.
func (l *composeLoader) interpolate(value any, keepUnset bool) (any, error) {
	switch value := value.(type) {
	case string:
		text, err := l.substitute(value)
		if !keepUnset && hasUnset(text) {
			return withoutHostPort(text), err
		}
		return text, err
	case composeModel:
		for key, item := range value {
			keep := slices.Contains([]string{"environment", "command", "entrypoint", "args", "image"}, key)
			filled, err := l.interpolate(item, keepUnset || keep)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			if value[key] = filled; filled == nil && item != nil {
				delete(value, key)
			}
		}
	case []any:
		kept := make([]any, 0, len(value))
		for _, item := range value {
			filled, err := l.interpolate(item, keepUnset)
			if err != nil {
				return nil, err
			}
			if filled != nil {
				kept = append(kept, filled)
			}
		}
		return kept, nil
	}
	return value, nil
}

var hostPortUnset = regexp.MustCompile(unsetClose + `:(\d+)$`)

// withoutHostPort returns the container's port of a mapping such as ${HOST_PORT}:3000, or nil.
func withoutHostPort(text string) any {
	if match := hostPortUnset.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return nil
}

// substitute fills in one value. The file's default wins over the sample, which is usually for development.
func (l *composeLoader) substitute(text string) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	if strings.Count(text, "${") > 100 {
		return "", errors.New("a value has more than the limit of 100 variables")
	}
	defaulted, optional := map[string]bool{}, map[string]bool{}
	for _, match := range defaultedVariable.FindAllStringSubmatch(text, -1) {
		optional[match[1]] = match[2] == "+" || match[3] != ""
		defaulted[match[1]] = !optional[match[1]]
	}
	lookup := func(name string) (string, bool) {
		sample := l.samples.values[name]
		switch {
		case l.text > maxComposeText, optional[name] && sample == "":
			return "", false
		case name == "PWD":
			return ".", true
		case composePassword.MatchString(name):
		case defaulted[name]:
			return "", false
		case sample != "" && (strings.Contains(sample, "://") || !isSensitive(name, sample)):
			l.text += len(sample)
			return sample, true
		}
		return unsetOpen + name + unsetClose, true
	}
	filled, err := template.SubstituteWithOptions(text, lookup, template.WithoutLogging)
	switch {
	case l.text > maxComposeText:
		return "", errComposeText
	case err != nil: // compose-go's error quotes the value, which may hold a credential.
		return "", errors.New("a variable is not of the form ${NAME} or ${NAME:-default}; write $$ for a literal $")
	}
	return filled, nil
}

// composeSamples holds a file such as .env.example.
type composeSamples struct {
	path   string
	values map[string]string
	// commented has the variables that are commented out, which usually show the application's defaults.
	commented map[string]string
}

var (
	composeSampleLine = regexp.MustCompile(`(?m)^[ \t]*(#?)[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)=` +
		`(?:"([^"\n]*)"|'([^'\n]*)'|(.*?)(?:[ \t]+#.*)?[ \t]*$)`)
	composeReference = regexp.MustCompile(`\$\{\w+\}`)
)

// readComposeSamples reads the sample file of dir. Of several, it picks the one that names the most hosts.
func readComposeSamples(repo *repository, dir string, hosts []string) composeSamples {
	best, bestScore := composeSamples{}, -1
	for _, entry := range repo.list(dir) {
		if !isSampleEnv(entry.Name()) {
			continue
		}
		samples, score := parseComposeSamples(repo, path.Join(dir, entry.Name())), 0
		for _, value := range samples.values {
			if slices.ContainsFunc(hosts, func(host string) bool { return value == host || namesHost(value, host) }) {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = samples, score
		}
	}
	return best
}

func parseComposeSamples(repo *repository, name string) composeSamples {
	samples := composeSamples{path: name, values: map[string]string{}, commented: map[string]string{}}
	for _, match := range composeSampleLine.FindAllStringSubmatch(repo.text(name), 1000) {
		value := match[3] + match[4] + match[5]
		value = composeReference.ReplaceAllStringFunc(value[:min(len(value), 2048)], func(reference string) string {
			name := strings.Trim(reference, "${}")
			if known := samples.values[name]; known != "" && !isSensitive(name, known) {
				return known
			}
			return unsetOpen + name + unsetClose
		})
		if len(value) >= 2048 {
			value = ""
		}
		if match[1] == "" {
			samples.values[match[2]] = value
		} else {
			samples.commented[match[2]] = value
		}
	}
	return samples
}
