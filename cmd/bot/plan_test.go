package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestPlanFindsTheConfigAndWarnsOnStandardError(t *testing.T) {
	dir := t.TempDir()
	if _, errs, code := inBash(t, dir, "bot plan"); code != 1 || !strings.Contains(errs, "bot init") {
		t.Errorf("with no config, plan exited %d with %q", code, errs)
	}
	warned, errs, code := inBash(t, dir, `mkdir .git .github docs && cd docs &&
printf 'services:\n  web:\n    build: shop\n' > ../.github/preview.yml && bot plan`)
	const want = `../.github/preview.yml:3:12: warning: "shop" is not a folder`
	if code != 0 || !json.Valid([]byte(warned)) || !strings.HasPrefix(errs, want) {
		t.Errorf("plan exited %d with %q and\n%s", code, errs, warned)
	}
	if out, errs, _ := inBash(t, dir, "mkdir shop && bot plan .github/preview.yml"); out != warned || errs != "" {
		t.Errorf("with the folder, plan printed %q and\n%s", errs, out)
	}
}
