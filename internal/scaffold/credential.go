package scaffold

import (
	"regexp"
	"strings"

	"github.com/previewbot/previewbot/internal/report"
)

var (
	// telling is a name that promises a credential, unless it ends as harmless does.
	telling  = regexp.MustCompile(`(?i)(?:^|[_.-])(?:pass|requirepass|masterauth|password|passwd|passphrase|pwd|secret|token|credentials?|(?:api|access|private|signing|encryption)[_-]?key)(?:$|[_.-])`)
	harmless = regexp.MustCompile(`(?i)[_.-](?:file|path|dir|name|id|ur[il]|endpoint|ttl|expiry|lifetime|timeout|length|seconds|minutes|header|issuer|audience|version|project)$`)
	// pointer is a value that is a switch, or says where a credential is.
	pointer = regexp.MustCompile(`^(?i:|true|false|projects/[\w.:-]+/secrets/[\w/:-]+|/[\w./-]+\.(?:json|pem))$`)
)

// credential reports whether a named value looks like one. Like report.Mask, it
// knows shapes and names, and misses a random value under a bland name.
func credential(name, value string) bool {
	if pointer.MatchString(value) {
		return false
	}
	return masked(value) || masked(name+"="+value) || telling.MatchString(name) && !harmless.MatchString(name)
}

func masked(text string) bool {
	return strings.Count(report.Mask(text), "***") > strings.Count(text, "***")
}

// credentialIn looks through a command line, where a flag names what follows it.
// An item may be a shell's script, with flags of its own.
func credentialIn(items []string) bool {
	return credentialAmong(items) || credentialAmong(strings.Fields(strings.Join(items, " ")))
}

func credentialAmong(words []string) bool {
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if !joined && strings.HasPrefix(word, "-") && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		if masked(word) || credential(name, value) {
			return true
		}
	}
	return false
}
