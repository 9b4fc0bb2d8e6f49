// Package wire sits between a client and a stand-in. It records all calls in order of
// arrival, and injects network and server faults into chosen calls.
package wire

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Op names one method of an API. Each stand-in declares its own.
type Op string

// Call is one request to a stand-in.
type Call struct {
	Op Op
	// Write is set when the method changes something that a user can see.
	Write  bool
	Method string
	Path   string
	Query  url.Values
	Body   []byte
	// Status is the HTTP status of the reply, even if the reply was lost. It is zero until there is a reply.
	Status int
}

// String gives the call as one line of a log.
func (c Call) String() string {
	return fmt.Sprintf("%d %s %s (%s)", c.Status, c.Method, c.Path, c.Op)
}

// Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// JSON returns a reply with v as its body. The type of v must be encodable as JSON.
func JSON[T any](status int, v T) Reply {
	body, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return Reply{Status: status, Header: http.Header{"Content-Type": {"application/json; charset=utf-8"}}, Body: body}
}

// Fault says which calls go wrong, and how. Its effects happen in the order of its fields.
// If several faults match a call, only the first one applies.
type Fault struct {
	// Op and Match select the calls. If both are set, a call must match both. Match must not call the Tap.
	Op    Op
	Match func(Call) bool
	// Skip is the number of matching calls to let through before the fault starts.
	Skip int
	// Times is how many calls are affected. Zero means all of them.
	Times int

	// Before runs before the stand-in handles the call. It may block or use the sandbox.
	Before func(Call)
	// Delay delays the call. The call is then applied even if the caller has disconnected.
	Delay time.Duration
	// Refuse is sent as the reply, and the call is not applied.
	Refuse *Reply
	// After runs after the call is applied or refused, and before the reply is sent.
	After func(Call)
	// LoseReply closes the connection instead of sending the reply.
	LoseReply bool
}

// Tap records calls and applies faults. It is safe for concurrent use.
type Tap struct {
	closed chan struct{}

	mu     sync.Mutex
	calls  []Call
	faults []*activeFault
}

type activeFault struct {
	Fault
	seen int
}

// NewTap returns a tap with no calls and no faults.
func NewTap() *Tap { return &Tap{closed: make(chan struct{})} }

// Close abandons the calls that are being delayed. Call it once.
func (t *Tap) Close() { close(t.closed) }

// Inject adds a fault and returns a function that removes it.
func (t *Tap) Inject(f Fault) (remove func()) {
	a := &activeFault{Fault: f}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults = append(t.faults, a)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.faults = slices.DeleteFunc(t.faults, func(b *activeFault) bool { return a == b })
	}
}

// Calls returns the calls of the given ops so far, oldest first. With no ops, it returns all calls.
func (t *Tap) Calls(ops ...Op) []Call {
	return t.Where(func(c Call) bool { return len(ops) == 0 || slices.Contains(ops, c.Op) })
}

// Writes returns the calls that tried to change something, oldest first.
func (t *Tap) Writes() []Call { return t.Where(func(c Call) bool { return c.Write }) }

// Where returns the calls that keep accepts, oldest first.
func (t *Tap) Where(keep func(Call) bool) []Call {
	t.mu.Lock()
	calls := slices.Clone(t.calls)
	t.mu.Unlock()
	return slices.DeleteFunc(calls, func(c Call) bool { return !keep(c) })
}

// Serve records r as a call of op and answers it with apply, unless a fault
// says otherwise.
func (t *Tap) Serve(w http.ResponseWriter, r *http.Request, op Op, write bool, apply func(Call) Reply) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	call := Call{Op: op, Write: write, Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Body: body}
	index, fault := t.recordCall(call)
	if fault.Before != nil {
		fault.Before(call)
	}
	select {
	case <-time.After(fault.Delay):
	case <-t.closed:
		panic(http.ErrAbortHandler)
	}
	reply := fault.Refuse
	if reply == nil {
		reply = new(apply(call))
	}
	call.Status = reply.Status
	t.mu.Lock()
	t.calls[index] = call
	t.mu.Unlock()
	if fault.After != nil {
		fault.After(call)
	}
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // The caller may have disconnected.
}

// recordCall records the call. It returns the call's index and the fault to apply, which may be the zero Fault.
func (t *Tap) recordCall(call Call) (int, Fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index := len(t.calls)
	t.calls = append(t.calls, call)
	for _, a := range t.faults {
		if a.Op != "" && a.Op != call.Op {
			continue
		}
		if a.Match != nil && !a.Match(call) {
			continue
		}
		a.seen++
		if a.seen > a.Skip && (a.Times == 0 || a.seen <= a.Skip+a.Times) {
			return index, a.Fault
		}
	}
	return index, Fault{}
}
