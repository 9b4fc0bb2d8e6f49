package config

import "cmp"

// SecretVersionName turns a secret as the policy writes it into projects/P/secrets/S/versions/V. A short name
// is in the given project.
func SecretVersionName(text, project string) (string, error) {
	secret, version, err := parseSecret(text)
	if err != nil {
		return "", err
	}
	return "projects/" + cmp.Or(secret.project, project) + "/secrets/" + secret.name + "/versions/" + version, nil
}
