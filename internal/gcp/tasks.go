package gcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/api/cloudtasks/v2"
)

// taskDeadline is the service's request timeout.
const taskDeadline = "900s"

// Queue is a Cloud Tasks queue whose tasks come back to the bot.
type Queue struct {
	// Name is projects/P/locations/L/queues/Q.
	Name string
	// URL is the bot's address, and the audience of each task's token.
	URL string
	// Account is the service account that the tokens stand for.
	Account string
}

// Tasks sends tasks, and verifies the tokens with which they arrive.
type Tasks struct {
	queue    Queue
	tasks    *cloudtasks.ProjectsLocationsQueuesTasksService
	verifier *IDVerifier
}

// NewTasks returns the adapter, and makes no call.
func NewTasks(ctx context.Context, c *Connection, queue Queue) (*Tasks, error) {
	if queue.Name == "" || queue.URL == "" || queue.Account == "" {
		return nil, errors.New("a queue needs a name, the bot's address and a service account")
	}
	service, err := cloudtasks.NewService(ctx, c.rest("cloudtasks")...)
	if err != nil {
		return nil, err
	}
	verifier, err := NewIDVerifier(c)
	if err != nil {
		return nil, err
	}
	return &Tasks{queue: queue, tasks: service.Projects.Locations.Queues.Tasks, verifier: verifier}, nil
}

// Send creates a task that posts a JSON body to one of the bot's paths. A zero time means now. The task has no name,
// because a name stays reserved long after its task has ended.
func (t *Tasks) Send(ctx context.Context, path string, body []byte, at time.Time) error {
	task := &cloudtasks.Task{DispatchDeadline: taskDeadline, HttpRequest: &cloudtasks.HttpRequest{
		HttpMethod: http.MethodPost, Url: t.queue.URL + path,
		Headers: map[string]string{"Content-Type": "application/json"}, Body: base64.StdEncoding.EncodeToString(body),
		OidcToken: &cloudtasks.OidcToken{ServiceAccountEmail: t.queue.Account, Audience: t.queue.URL},
	}}
	if at.After(time.Now()) {
		task.ScheduleTime = at.UTC().Format(time.RFC3339Nano)
	}
	_, err := call(ctx, func(ctx context.Context) (*cloudtasks.Task, error) {
		return t.tasks.Create(t.queue.Name, &cloudtasks.CreateTaskRequest{Task: task}).Context(ctx).Do()
	})
	return err
}

// Verify returns nil for a token that Google signed for the queue's account and this bot.
func (t *Tasks) Verify(ctx context.Context, token string) error {
	email, audience, err := t.verifier.Verify(ctx, token)
	switch {
	case err != nil:
		return err
	case audience != t.queue.URL:
		return fmt.Errorf("the token's audience is %q, not %s", audience, t.queue.URL)
	case email != t.queue.Account:
		return fmt.Errorf("the token's account is %q, not BOT_QUEUE_SERVICE_ACCOUNT", email)
	}
	return nil
}
