package fakegoogle

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const (
	logResource    = "cloud_run_revision"
	executionLabel = "run.googleapis.com/execution_name"
)

type logStream string

const (
	stdout logStream = "run.googleapis.com%2Fstdout"
	stderr logStream = "run.googleapis.com%2Fstderr"
	system logStream = "run.googleapis.com%2Fvarlog%2Fsystem"
)

// filterTerm matches the filter terms that the server supports. Other terms are ignored.
var filterTerm = regexp.MustCompile(`(?:resource\.type|resource\.labels\.(\w+)|labels\."([^"]+)")\s*=\s*"([^"]*)"`)

type logEntry struct {
	LogName   string            `json:"logName"`
	Timestamp time.Time         `json:"timestamp"`
	Text      string            `json:"textPayload"`
	Labels    map[string]string `json:"labels,omitempty"`
	Resource  struct {
		Type   string            `json:"type"`
		Labels map[string]string `json:"labels"`
	} `json:"resource"`
}

type logPage struct {
	Entries       []logEntry `json:"entries,omitempty"`
	NextPageToken string     `json:"nextPageToken,omitempty"`
}

// Logs returns what a service's revisions have logged, oldest first. It includes lines that the API does not show yet.
func (s *Server) Logs(id string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, entry := range s.logs {
		if entry.Resource.Labels["service_name"] == id {
			lines = append(lines, entry.Text)
		}
	}
	return lines
}

func (s *Server) log(rev *revision, c *runpb.Container, stream logStream, text string) {
	entry := logEntry{
		LogName: "projects/" + s.project.ID + "/logs/" + string(stream), Timestamp: time.Now().UTC(), Text: text,
		Labels: map[string]string{"container_name": c.GetName()},
	}
	entry.Resource.Type = logResource
	entry.Resource.Labels = map[string]string{
		"project_id": s.project.ID, "location": rev.svc.region,
		"service_name": rev.svc.id, "configuration_name": rev.svc.id, "revision_name": rev.id(),
	}
	s.logs = append(s.logs, entry)
}

// logWork is like log, for a build or an execution.
func (s *Server) logWork(resource string, stream logStream, resourceLabels, labels map[string]string, text string) {
	entry := logEntry{
		LogName:   "projects/" + s.project.ID + "/logs/" + string(stream),
		Timestamp: time.Now().UTC(),
		Text:      text,
		Labels:    labels,
	}
	entry.Resource.Type, entry.Resource.Labels = resource, resourceLabels
	s.logs = append(s.logs, entry)
}

func (s *Server) lockAndLog(rev *revision, c *runpb.Container, stream logStream, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log(rev, c, stream, text)
}

func (e logEntry) matches(terms [][]string) bool {
	for _, term := range terms {
		got := e.Resource.Type
		if label := term[1]; label != "" {
			got = e.Resource.Labels[label]
		}
		if label := term[2]; label != "" {
			got = e.Labels[label]
		}
		if got != term[3] {
			return false
		}
	}
	return true
}

func (s *Server) listLogs(_ context.Context, r request) wire.Reply {
	var in struct {
		ResourceNames []string `json:"resourceNames"`
		Filter        string   `json:"filter"`
		OrderBy       string   `json:"orderBy"`
		PageSize      int      `json:"pageSize"`
		PageToken     string   `json:"pageToken"`
	}
	err := json.Unmarshal(r.Body, &in)
	badPageSize := in.PageSize < 0 || in.PageSize > 1000
	if err != nil || len(in.ResourceNames) == 0 || badPageSize {
		return *Refusal(codes.InvalidArgument, "Request contains an invalid argument.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.PageToken == "" && s.switches.EmptyFirstLogPage {
		return wire.JSON(http.StatusOK, logPage{NextPageToken: "0"})
	}
	terms := filterTerm.FindAllStringSubmatch(in.Filter, -1)
	entries := slices.DeleteFunc(slices.Clone(s.logs), func(e logEntry) bool {
		return time.Since(e.Timestamp) < s.switches.LogDelay || !e.matches(terms)
	})
	if in.OrderBy == "timestamp desc" {
		slices.Reverse(entries)
	}
	start, _ := strconv.Atoi(in.PageToken)
	start = min(max(start, 0), len(entries))
	end := min(start+min(cmp.Or(in.PageSize, 50), cmp.Or(s.switches.MaxPageSize, 1000)), len(entries))
	page := logPage{Entries: entries[start:end]}
	if end < len(entries) {
		page.NextPageToken = strconv.Itoa(end)
	}
	return wire.JSON(http.StatusOK, page)
}
