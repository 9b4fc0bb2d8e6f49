package fakegoogle

import (
	"context"
	"sync"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// OperationMode sets what a read of an operation returns. The mode does not affect the service's own state.
type OperationMode int

// The modes of operations.
const (
	OperationsWork OperationMode = iota
	// OperationsMissing answers 404, as when an operation has expired.
	OperationsMissing
	// OperationsDenied answers 403, as without run.operations.get on the project.
	OperationsDenied
	// OperationsHang never reports an operation as done.
	OperationsHang
)

// WaitMode says how WaitOperation behaves.
type WaitMode int

// The modes of WaitOperation.
const (
	// WaitBlocks returns when the operation is done or the timeout is over.
	WaitBlocks WaitMode = iota
	// WaitReturnsEarly returns at once, done or not.
	WaitReturnsEarly
	WaitUnimplemented
	// WaitHangs returns only when the caller gives up.
	WaitHangs
)

type operation struct {
	name     string
	resource proto.Message
	done     bool
	failure  *status.Status
	ended    chan struct{}
}

func newOperation(parent string, state proto.Message) *operation {
	return &operation{
		name: parent + "/operations/" + uuid.NewString(), resource: proto.CloneOf(state), ended: make(chan struct{}),
	}
}

func (op *operation) finish(state proto.Message, failure *status.Status) {
	op.resource, op.failure, op.done = proto.CloneOf(state), failure, true
	close(op.ended)
}

func (op *operation) proto() (*longrunningpb.Operation, error) {
	resource, err := anypb.New(op.resource)
	if err != nil {
		return nil, err
	}
	out := &longrunningpb.Operation{Name: op.name, Metadata: resource, Done: op.done}
	if op.failure != nil {
		out.Result = &longrunningpb.Operation_Error{Error: op.failure.Proto()}
	} else if op.done {
		out.Result = &longrunningpb.Operation_Response{Response: resource}
	}
	return out, nil
}

// HoldRollouts keeps every write that is accepted from now on pending, until
// release is called.
func (s *Server) HoldRollouts() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gate := make(chan struct{})
	s.gate = gate
	return sync.OnceFunc(func() { close(gate) })
}

// begin starts an operation on svc. It waits while rollouts are held, and then for the rollout
// time. Then it calls work without the lock. work must finish the operation.
func (s *Server) begin(svc *service, work func(*operation)) (*longrunningpb.Operation, error) {
	if s.lifetime.Err() != nil {
		return nil, status.Error(codes.Unavailable, "The service is currently unavailable.")
	}
	op := newOperation(s.parent(svc.region), svc.state)
	s.operations[op.name] = op
	gate, delay := s.gate, s.switches.RolloutTime
	s.running.Go(func() {
		select {
		case <-gate:
		case <-s.lifetime.Done():
		}
		if sleep(s.lifetime, delay) {
			work(op)
		}
	})
	return op.proto()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (s *Server) operationOf(r request) (*operation, error) {
	name := s.parent(r.region) + "/operations/" + r.id
	op := s.operations[name]
	switch mode := s.switches.Operations; {
	case mode == OperationsDenied:
		return nil, status.Errorf(codes.PermissionDenied,
			"Permission 'run.operations.get' denied on resource '%s' (or resource may not exist).", name)
	case op == nil || mode == OperationsMissing:
		return nil, status.Error(codes.NotFound, "Requested entity was not found.")
	case mode == OperationsHang:
		return &operation{name: name, resource: op.resource}, nil
	}
	return op, nil
}

func (s *Server) getOperation(r request) (*longrunningpb.Operation, error) {
	op, err := s.operationOf(r)
	if err != nil {
		return nil, err
	}
	return op.proto()
}

func (s *Server) waitOperation(ctx context.Context, r request) wire.Reply {
	in := new(longrunningpb.WaitOperationRequest)
	if err := r.decode(in); err != nil {
		return *Refusal(codes.InvalidArgument, status.Convert(err).Message())
	}
	s.mu.Lock()
	op, err := s.operationOf(r)
	mode := s.switches.Wait
	s.mu.Unlock()

	switch {
	case mode == WaitUnimplemented:
		return *Refusal(codes.Unimplemented, "Operation is not implemented, or supported, or enabled.")
	case mode == WaitHangs:
		<-ctx.Done()
	case mode == WaitBlocks && err == nil:
		var timeout <-chan time.Time
		if in.GetTimeout() != nil {
			timeout = time.After(in.GetTimeout().AsDuration())
		}
		select {
		case <-op.ended:
		case <-timeout:
		case <-ctx.Done():
		}
	}
	return rpc(s, s.getOperation)(ctx, r)
}
