package github

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

func TestADeploymentWaitsBehindACommentThatWasTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := clientOf(t, answer(201, `{"id": 1}`))
		c.options.WritesPerMinute = 60
		answers := make(chan error)
		for number := range 30 {
			at := target
			at.Number = number
			go func() {
				answers <- c.session(at.Installation).admitWrite(t.Context(), inRepo(at, "PATCH", "").with(commentBody{}))
			}()
		}
		var last time.Time
		for range 30 {
			if err := <-answers; err != nil && fault.Of(err).RetryAt.After(last) {
				last = fault.Of(err).RetryAt
			}
		}
		// The line has cleared, but its last comment may still be on its way.
		time.Sleep(time.Until(last) + time.Second)
		_, err := c.CreateDeployment(t.Context(), target, "abc")
		if !fault.Is(err, fault.Throttled) {
			t.Fatalf("a deployment went ahead: %v", err)
		}
		time.Sleep(time.Until(fault.Of(err).RetryAt))
		if _, err := c.CreateDeployment(t.Context(), target, "abc"); err != nil {
			t.Errorf("at the time that it was given: %v", err)
		}
	})
}

func TestTheHoursRenewalGoesToAWaitingComment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := clientOf(t, answer(201, `{"id": 1}`))
		c.session(target.Installation).creates.Limit = 1
		comment := func() error { _, err := c.CreateComment(t.Context(), target, "text"); return err }
		first, second := comment(), comment()
		if first != nil || !fault.Is(second, fault.Throttled) {
			t.Fatalf("got %v, then %v", first, second)
		}
		if err := c.do(t.Context(), inRepo(target, "PATCH", "/check-runs/1")); err != nil {
			t.Errorf("completing a check creates nothing, and got %v", err)
		}
		time.Sleep(time.Until(fault.Of(second).RetryAt))
		if _, err := c.CreateDeployment(t.Context(), target, "abc"); !fault.Is(err, fault.Throttled) {
			t.Errorf("a deployment took the comment's place: %v", err)
		}
		if err := comment(); err != nil {
			t.Errorf("the comment got %v", err)
		}
	})
}
