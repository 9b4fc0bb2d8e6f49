package webhook_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// stall sends size bytes of a forged delivery. The returned function ends the
// body, and gives the status.
func (r *receiver) stall(size int) (finish func() int) {
	body, sender := io.Pipe()
	request := post("another body")
	request.Body, request.ContentLength = body, -1
	status := make(chan int, 1)
	go func() {
		status <- r.serve(request)
		body.Close()
	}()
	_, _ = sender.Write(make([]byte, size)) // The handler may have dropped it.
	return func() int {
		sender.Close()
		return <-status
	}
}

func TestStalledBodiesAreBoundedAndKeepNoDeliveryOut(t *testing.T) {
	for name, flood := range map[string]struct{ senders, size int }{
		"large": {6, 24 << 20}, "small": {400, 200 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReceiver(t)
			var stalled []func() int
			for range flood.senders {
				stalled = append(stalled, r.stall(flood.size))
			}
			if status := r.serve(post(payload())); status != http.StatusAccepted {
				t.Errorf("a delivery got %d during the flood", status)
			}
			held := 0
			for _, finish := range stalled {
				// Only a body that was kept whole has its signature checked.
				if finish() == http.StatusUnauthorized {
					held += flood.size
				}
			}
			if held == 0 || held > 50<<20 {
				t.Errorf("%d MiB were held, want up to 48 and a chunk for each sender", held>>20)
			}
		})
	}
}

func TestALargeDeliveryDisplacesStalledLargeBodiesButNoSmallOne(t *testing.T) {
	r := newReceiver(t)
	small, first, second := r.stall(100<<10), r.stall(23<<20), r.stall(23<<20)
	if status := r.serve(post(payload() + strings.Repeat(" ", 20<<20))); status != http.StatusAccepted {
		t.Errorf("the delivery got %d", status)
	}
	if got, want := [3]int{small(), first(), second()}, [3]int{401, 503, 401}; got != want {
		t.Errorf("the stalled bodies got %v, want %v", got, want)
	}
}
