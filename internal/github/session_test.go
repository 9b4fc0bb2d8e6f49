package github

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/preview/publish"
)

func quota(remaining string) []string {
	return []string{
		"X-RateLimit-Remaining",
		remaining,
		"X-RateLimit-Reset",
		strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10),
	}
}

func TestRateLimitsAreObeyed(t *testing.T) {
	const secondary = `{"message": "You have exceeded a secondary rate limit.", ` +
		`"documentation_url": "https://docs.test/#about-secondary-rate-limits"}`
	for _, test := range []struct {
		status                      int
		body, remaining, retryAfter string
		wait                        time.Duration
	}{
		{403, `{"message": "API rate limit exceeded"}`, "0", "", time.Hour},
		{429, `{}`, "0", "", time.Hour},
		{403, secondary, "9", "7", 7 * time.Second},
		{429, secondary, "9", "7", 7 * time.Second},
		{403, secondary, "9", "", time.Minute},
		{403, `{"message": "You have exceeded a secondary rate limit."}`, "9", "", time.Minute},
		{429, "<html>", "9", "", time.Minute},
		{422, `{"message": "Validation Failed", "errors": [{"message": "was submitted too quickly"}]}`, "9", "", time.Minute},
	} {
		for _, writing := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c, h := clientOf(t,
					answer(test.status, test.body, append(quota(test.remaining), "Retry-After", test.retryAfter)...))
				read := func() error { _, err := c.OwnComments(t.Context(), target); return err }
				call, until := read, time.Now().Add(test.wait)
				if writing {
					call = func() error { return c.EditComment(t.Context(), target, 1, "text", publish.Progress) }
				}
				first := call()
				h.api = answer(200, "[]")
				time.Sleep(test.wait - 1)
				for _, err := range []error{first, call()} {
					if !fault.Is(err, fault.Throttled) || !fault.Of(err).RetryAt.Equal(until) || len(h.calls) != 1 {
						t.Errorf("%+v: got %#v after %d calls", test, err, len(h.calls))
					}
				}
				if err, free := read(), writing && test.remaining != "0"; (err == nil) != free {
					t.Errorf("%+v, writing %t: a read meanwhile gives %v", test, writing, err)
				}
				other := target
				other.Installation++
				if _, err := c.OwnComments(t.Context(), other); err != nil {
					t.Errorf("%+v: another installation gets %v", test, err)
				}
				time.Sleep(time.Nanosecond)
				if err := call(); err != nil {
					t.Errorf("%+v: afterwards, %v", test, err)
				}
			})
		}
	}
}

func TestTheLastCallOfTheHourHoldsBackTheNext(t *testing.T) {
	c, h := clientOf(t, answer(200, "[]", quota("0")...))
	_, first := c.OwnComments(t.Context(), target)
	if _, second := c.OwnComments(t.Context(), target); first != nil || !fault.Is(second, fault.Throttled) ||
		len(h.calls) != 1 {
		t.Errorf("got %v, then %v, with %d calls", first, second, len(h.calls))
	}
}

func TestNewCommentsStayUnderTheHourlyLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, h := clientOf(t, answer(201, `{"id": 1}`))
		var err error
		for range 501 {
			_, err = c.CreateComment(t.Context(), target, "text", publish.Progress)
		}
		if n := len(h.calls); n < 450 || n > 500 || !fault.Is(err, fault.Throttled) {
			t.Errorf("%d creates, then %v", n, err)
		}
		if err := c.EditComment(t.Context(), target, 1, "text", publish.Progress); err != nil {
			t.Errorf("an edit meanwhile: %v", err)
		}
	})
}

func TestFailuresOfCallsAndOfTokens(t *testing.T) {
	for status, want := range map[int]struct{ call, mint fault.Kind }{
		401: {fault.Throttled, fault.Throttled},
		403: {fault.Refused, fault.Refused},
		404: {fault.NotFound, fault.Refused}, // Without a token, nothing is known to be absent.
		429: {fault.Throttled, fault.Throttled},
		502: {fault.Transient, fault.Transient},
	} {
		refuse := answer(status, `{"message": "their words"}`)
		c, _ := clientOf(t, refuse)
		if _, err := c.Pull(t.Context(), target); !fault.Is(err, want.call) ||
			!strings.Contains(err.Error(), fmt.Sprint(status, " their words")) {
			t.Errorf("a call with %d: got %#v, want kind %d", status, err, want.call)
		}
		c, h := clientOf(t, nil)
		h.mint = refuse
		if _, err := c.Pull(t.Context(), target); !fault.Is(err, want.mint) ||
			!strings.Contains(err.Error(), "token for installation 5") {
			t.Errorf("a token with %d: got %#v, want kind %d", status, err, want.mint)
		}
	}
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	c, _ := clientOf(
		t,
		answer(403, `{"message": "Resource not accessible by integration"}`, "X-Accepted-GitHub-Permissions",
			"pull_requests=write"),
	)
	if err := c.EditComment(t.Context(), target, 1, "text", publish.Progress); !fault.Is(err, fault.Refused) ||
		!strings.Contains(err.Error(), "pull_requests=write") {
		t.Errorf("got %#v", err)
	}
}

func TestARefusedTokenIsReplacedUnlessItIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, h := clientOf(t, answer(http.StatusUnauthorized, "{}"))
		for i, step := range []struct {
			after time.Duration
			token string
		}{{0, "fake-1"}, {3 * time.Second, "fake-1"}, {time.Minute, "fake-1"}, {0, "fake-2"}, {0, "fake-2"}} {
			time.Sleep(step.after)
			_, _ = c.Pull(t.Context(), target)
			if got := h.calls[i].Header.Get("Authorization"); got != "token "+step.token {
				t.Errorf("call %d used %q, want %s", i, got, step.token)
			}
		}
	})
}
