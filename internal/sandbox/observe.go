package sandbox

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
)

var marker = regexp.MustCompile(`^<!-- previewbot state=(\w+) sha=(\w*) -->`)

// Report is the bot's comment on a pull request.
type Report struct {
	fakegithub.Comment
	// State and SHA come from the marker on its first line.
	State, SHA string
}

// ReportOn returns the bot's first comment with a marker, or the zero Report.
func ReportOn(pull *fakegithub.Pull) Report {
	for _, c := range pull.AppComments() {
		if m := marker.FindStringSubmatch(c.Body); m != nil {
			return Report{Comment: c, State: m[1], SHA: m[2]}
		}
	}
	return Report{}
}

// Until returns once done reports true, or with an error when ctx ends first.
func Until(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// Visit fetches a page as an anonymous visitor, with no proxy and no redirects.
func Visit(ctx context.Context, url string) (status int, page string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body), errors.Join(err, resp.Body.Close())
}
