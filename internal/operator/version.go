package operator

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Version is what `bot version --json` prints.
type Version struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// LedgerFormat is the newest that this build reads.
	LedgerFormat int `json:"ledger_format"`
}

// VersionOf describes this build. A version that the linker stamped wins over
// the module's.
func VersionOf(stamped string) Version {
	v := Version{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, LedgerFormat: ledger.Format}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				v.Commit = setting.Value
			}
		}
	}
	v.Version = cmp.Or(stamped, v.Version, "(devel)")
	return v
}

func (v Version) String() string {
	commit := ""
	if v.Commit != "" {
		commit = fmt.Sprintf("commit %.12s, ", v.Commit)
	}
	return fmt.Sprintf("bot %s (%s%s, %s)", v.Version, commit, v.Go, v.Platform)
}
