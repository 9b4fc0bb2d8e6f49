package report

import (
	"regexp"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/internal/terminal"
)

// masks lists the patterns of text that looks like a credential. The first group of a match is kept,
// and the rest is masked. Every match contains at least one of the lower-case hints, so text with no
// hint skips the slower regular expression.
var masks = []struct {
	hints   []string
	pattern *regexp.Regexp
}{
	{[]string{"private key"},
		regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z)`)},
	// The end of a key whose beginning was cut off.
	{[]string{"private key"}, regexp.MustCompile(`()(?:[A-Za-z0-9+/=]+\s+)*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----`)},
	// The middle of a key whose beginning and end were both cut off.
	{[]string{"\n"}, regexp.MustCompile(`()(?m:^[A-Za-z0-9+/]{64}(?:\n[A-Za-z0-9+/]{64})+$)`)},
	{[]string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"},
		regexp.MustCompile(`()(?:gh[pousr]_|github_pat_)[A-Za-z0-9._-]{20,}`)},
	{[]string{"ya29.", "aiza", "gocspx-"}, regexp.MustCompile(`()(?:ya29\.|AIza|GOCSPX-)[A-Za-z0-9._-]{20,}`)},
	{[]string{"akia", "asia"}, regexp.MustCompile(`()\bA[KS]IA[A-Z0-9]{16}\b`)},
	{[]string{"xox", "k_live_", "k_test_", "sk-", "glpat-", "npm_", "whsec_"},
		regexp.MustCompile(`()\b(?:xox[a-z]-|[sr]k_(?:live|test)_|sk-|glpat-|whsec_)[A-Za-z0-9_-]{16,}` +
			`|\bnpm_[A-Za-z0-9]{36}`)},
	{[]string{"eyj"}, regexp.MustCompile(`()eyJ[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]{6,}\.[A-Za-z0-9_-]*`)},
	// A password in a URL. It may contain a slash, unless the text before the slash could be a port.
	{[]string{"://"}, regexp.MustCompile(`(://[^\s:/@\[]*:)(?:[^\s/]+|\d*[^\s/\d"',][^\s@"',]*)(?P<tail>@)`)},
	{[]string{"hooks.slack.com"}, regexp.MustCompile(`(hooks\.slack\.com/services/)[A-Za-z0-9/]+`)},
	{[]string{"cookie:"}, regexp.MustCompile(`(?i)(\bcookie:[ \t]*)[^\s=]+=[^\n]*`)},
	{[]string{"--"}, regexp.MustCompile(`(--(?:password|token|secret|api-key)[ \t]+)[^\s-]\S*`)},
	{[]string{"bearer", "authorization"},
		regexp.MustCompile(`(?i)(\bbearer\s+|authorization["']?\s*[:=]\s*["']?(?:basic|token)\s+)[A-Za-z0-9._~+/=-]{8,}`)},
	{[]string{"pass", "pwd", "secret", "token", "key", "credential", "signature"}, regexp.MustCompile(
		`(?i)((?:password|passwd|passphrase|[_-]pass|pwd|token|credentials?|secret|-signature|` +
			`secret_key_base|(?-i:[A-Z]_KEY)|` +
			`(?:api|access|private|secret|signing|encryption)[_-]?key)\\?["']?[ \t]*(?:=>|[:=])[ \t]*)` +
			`(?:\\"[^"\n]*"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\S*[^\s"',;)}])`)},
}

// secretName matches the name of a Secret Manager secret. Google's messages put such a name after
// "secret:", but it is not a credential.
var secretName = regexp.MustCompile(`(?i)^secret: projects/[^/\s]+/secrets/`)

// Mask replaces text that looks like a credential. It recognises only patterns, and does not know the
// real values. So it misses a secret that is printed with no typical name or prefix.
func Mask(text string) string {
	text = spec.MaskOwnSecrets(terminal.Plain(text))
	lower := strings.ToLower(text)
	for _, mask := range masks {
		for _, hint := range mask.hints {
			if !strings.Contains(lower, hint) {
				continue
			}
			text = mask.pattern.ReplaceAllStringFunc(text, func(match string) string {
				if secretName.MatchString(match) {
					return match
				}
				return mask.pattern.ReplaceAllString(match, "${1}***${tail}")
			})
			break
		}
	}
	return maskGenerated(text)
}

// generatedDigits is the length of a password or a secret that the bot generates.
const generatedDigits = 64

// longHex matches a run of hexadecimal digits. The first group is set if the run is a digest or an image's tag.
var longHex = regexp.MustCompile(`((?i:sha256)[:=/ _-]|[^/\s]/[\w.-]+:)?([0-9a-f]{64,})`)

// maskGenerated replaces text that has the form of a generated value.
func maskGenerated(text string) string {
	return longHex.ReplaceAllStringFunc(text, func(match string) string {
		if parts := longHex.FindStringSubmatch(match); parts[1] != "" || len(parts[2]) != generatedDigits {
			return match
		}
		return "***"
	})
}
