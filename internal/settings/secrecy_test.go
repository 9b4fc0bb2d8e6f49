package settings_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestAnEncodedKeyInPlaceOfThePathIsNotRepeated(t *testing.T) {
	b, encoded := valid(), base64.StdEncoding.EncodeToString([]byte(key()))
	b.GitHubPrivateKey, b.GitHubPrivateKeyFile = "", encoded
	if _, err := b.Load(); err == nil || strings.Contains(err.Error(), encoded) {
		t.Error("the error holds the whole key")
	}
}
