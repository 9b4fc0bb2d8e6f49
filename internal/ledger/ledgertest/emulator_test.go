package ledgertest_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger/ledgertest"
)

// recorder is a test that notes how it ended.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) end(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

func (r *recorder) Skip(args ...any)                  { r.end("skip: " + fmt.Sprint(args...)) }
func (r *recorder) Fatal(args ...any)                 { r.end("fail: " + fmt.Sprint(args...)) }
func (r *recorder) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }

// No address here is dialled.
func TestFirestoreEmulator(t *testing.T) {
	for _, test := range []struct{ host, ci, want string }{
		{"127.0.0.1:8181", "true", "use: 127.0.0.1:8181"},
		{"localhost:8181", "", "use: localhost:8181"},
		{"[::1]:8181", "", "use: [::1]:8181"},
		{"", "", "skip: FIRESTORE_EMULATOR_HOST is not set. Install"},
		{"", "true", "fail: FIRESTORE_EMULATOR_HOST is not set. Install"},
		{"127.0.0.1", "", "fail: "},
		{"192.0.2.1:8181", "", "fail: "},
		{"localhost.invalid:8181", "", "fail: "},
	} {
		t.Setenv("FIRESTORE_EMULATOR_HOST", test.host)
		t.Setenv("CI", test.ci)
		r := &recorder{TB: t}
		var wg sync.WaitGroup
		wg.Go(func() { r.outcome = "use: " + ledgertest.FirestoreEmulator(r) })
		wg.Wait()
		if !strings.HasPrefix(r.outcome, test.want) {
			t.Errorf("with host %q and CI=%s: got %q, want %q", test.host, test.ci, r.outcome, test.want)
		}
	}
}
