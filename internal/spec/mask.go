package spec

import "regexp"

// ownSecretName matches an own secret's name, also if it is masked or was cut short.
var ownSecretName = regexp.MustCompile(`(` + OwnSecretPrefix + `|` + ForkSecretPrefix + `)(?:[0-9a-f]{8,}|\*\*\*)`)

// OwnSecretPrefixIn returns the prefix of an own secret that text names, or else "".
func OwnSecretPrefixIn(text string) string {
	if match := ownSecretName.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// MaskOwnSecrets leaves only the prefix of each own secret's name in text. Any preview that knows
// the whole name can read the secret.
func MaskOwnSecrets(text string) string { return ownSecretName.ReplaceAllString(text, "${1}***") }
