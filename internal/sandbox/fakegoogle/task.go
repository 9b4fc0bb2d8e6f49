package fakegoogle

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// CreateTask is the only Cloud Tasks method that the server has. It accepts any queue name.
const CreateTask wire.Op = "cloudtasks.tasks.create"

// TaskSwitches make Cloud Tasks unreliable.
type TaskSwitches struct {
	// Lose accepts each task and never delivers it.
	Lose bool
	// Repeats is the number of extra deliveries of each task. They are all sent at the same time.
	Repeats int
}

// Dispatch is one finished attempt to deliver a task or a scheduled call.
type Dispatch struct {
	Path string
	// Status is zero if there was no answer.
	Status int
}

type taskQueue struct {
	makeKey sync.Once
	key     *rsa.PrivateKey

	// The server's lock guards these.
	instance   string
	pending    int
	dispatches []Dispatch
}

// target is an HTTP request, in the format that Cloud Tasks and Cloud Scheduler share.
type target struct {
	URL       string
	Body      []byte
	OIDCToken struct{ ServiceAccountEmail, Audience string }
}

// RouteTasks sends every delivery to the instance at a base URL, as Cloud Run's front end would. Before this
// call, each delivery goes to its own URL. Only loopback addresses are dialled.
func (s *Server) RouteTasks(instance string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.instance = instance
}

// PendingTasks counts the tasks that are waiting or being delivered.
func (s *Server) PendingTasks() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue.pending
}

// Dispatches returns the attempts so far, in the order that they ended.
func (s *Server) Dispatches() []Dispatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.queue.dispatches)
}

// Schedule acts as a Cloud Scheduler job. It posts an empty body now and at every interval, until
// ctx ends or the server closes. Calls are not retried and do not overlap.
func (s *Server) Schedule(ctx context.Context, address string, token Claims, interval time.Duration) {
	job := target{URL: address}
	job.OIDCToken.ServiceAccountEmail, job.OIDCToken.Audience = token.Email, token.Audience
	s.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for ctx.Err() == nil && s.lifetime.Err() == nil {
			s.dispatch(job, http.Header{"X-Cloudscheduler": {"true"}})
			select {
			case <-ticker.C:
			case <-ctx.Done():
			case <-s.lifetime.Done():
			}
		}
	})
}

func (s *Server) createTask(_ context.Context, r request) wire.Reply {
	var create struct {
		Task struct {
			ScheduleTime time.Time
			HTTPRequest  target
		}
	}
	if err := json.Unmarshal(r.Body, &create); err != nil {
		return *Refusal(codes.InvalidArgument, "Invalid JSON payload received. "+err.Error())
	}
	task := create.Task
	if time.Until(task.ScheduleTime) > 30*24*time.Hour {
		return *Refusal(codes.InvalidArgument, "The Task.scheduleTime is too far in the future.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if switches := s.switches.Tasks; !switches.Lose && s.lifetime.Err() == nil {
		for range 1 + switches.Repeats {
			s.queue.pending++
			s.running.Go(func() { s.deliver(task.HTTPRequest, task.ScheduleTime) })
		}
	}
	return wire.JSON(http.StatusOK, map[string]string{
		"name": s.parent(r.region) + "/queues/" + r.id + "/tasks/" + rand.Text(),
	})
}

// deliver retries a task until it gets a 2xx, up to a queue's default number of attempts.
func (s *Server) deliver(task target, at time.Time) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queue.pending--
	}()
	wait := time.Until(at)
	for retries := range 100 {
		select {
		case <-time.After(wait):
		case <-s.lifetime.Done():
			return
		}
		if s.dispatch(task, http.Header{"X-Cloudtasks-Taskretrycount": {strconv.Itoa(retries)}})/100 == 2 {
			return
		}
		wait = 100 * time.Millisecond << min(retries, 4)
	}
}

func (s *Server) dispatch(to target, header http.Header) (status int) {
	address, err := url.Parse(to.URL)
	if err != nil {
		return 0
	}
	s.mu.Lock()
	base := cmp.Or(s.queue.instance, address.Scheme+"://"+address.Host)
	s.mu.Unlock()
	post, err := http.NewRequestWithContext(s.lifetime, http.MethodPost,
		base+address.RequestURI(), bytes.NewReader(to.Body))
	if err == nil && net.ParseIP(post.URL.Hostname()).IsLoopback() {
		post.Header = header
		if token := to.OIDCToken; token.ServiceAccountEmail != "" {
			post.Header.Set("Authorization",
				"Bearer "+s.Sign(ClaimsOf(token.ServiceAccountEmail, cmp.Or(token.Audience, to.URL))))
		}
		if reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(post); err == nil {
			status = reply.StatusCode
			_ = reply.Body.Close() // Only the status counts.
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.dispatches = append(s.queue.dispatches, Dispatch{Path: address.Path, Status: status})
	return status
}
