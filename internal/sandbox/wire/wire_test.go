package wire_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

func TestFaults(t *testing.T) {
	refusal := &wire.Reply{Status: http.StatusServiceUnavailable}
	for name, test := range map[string]struct {
		fault wire.Fault
		// answers has a zero where the caller got no reply.
		answers []int
		applied int32
	}{
		"refused after a skip": {wire.Fault{Skip: 1, Times: 1, Refuse: refusal}, []int{200, 503, 200}, 2},
		"refused for good":     {wire.Fault{Op: "count", Refuse: refusal}, []int{503, 503, 503}, 0},
		"applied but lost":     {wire.Fault{Times: 2, LoseReply: true}, []int{0, 0, 200}, 3},
		"another op":           {wire.Fault{Op: "other", Refuse: refusal}, []int{200, 200, 200}, 3},
		"no match": {
			wire.Fault{Match: func(c wire.Call) bool { return c.Path == "/x" }, Refuse: refusal}, []int{200, 200, 200}, 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tap := wire.NewTap()
			var applied atomic.Int32
			server, err := wire.Listen(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				tap.Serve(w, r, "count", true, func(wire.Call) wire.Reply { return wire.JSON(http.StatusOK, applied.Add(1)) })
			}))
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			call := func() int {
				status, _, _ := sandbox.Visit(t.Context(), "http://"+server.Addr)
				return status
			}

			remove := tap.Inject(test.fault)
			if diff := cmp.Diff(test.answers, []int{call(), call(), call()}); diff != "" {
				t.Errorf("answers (-want +got):\n%s", diff)
			}
			if applied.Load() != test.applied || len(tap.Writes()) != 3 {
				t.Errorf("%d calls applied and %d logged, want %d and 3", applied.Load(), len(tap.Writes()), test.applied)
			}
			remove()
			if status := call(); status != http.StatusOK {
				t.Errorf("without the fault: got %d, want 200", status)
			}
		})
	}
}
