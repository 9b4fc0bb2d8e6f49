package github

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/signin"
)

var maintainer = signin.User{ID: 9, Login: "maintainer"}

func TestPermissionLevels(t *testing.T) {
	for level, want := range map[string]struct{ read, write bool }{
		"admin": {true, true}, "write": {true, true}, "read": {true, false}, "none": {}, "new": {},
	} {
		c, _ := clientOf(t, answer(200, fmt.Sprintf(`{"permission": %q, "user": {"id": 9, "login": "maintainer"}}`, level)))
		if write, err := c.CanWrite(t.Context(), target, maintainer.Login); write != want.write || err != nil {
			t.Errorf("%s: CanWrite gives %t, %v", level, write, err)
		}
		if read, write, err := c.Access(t.Context(), target, maintainer); read != want.read || write != want.write ||
			err != nil {
			t.Errorf("%s: Access gives %t, %t, %v", level, read, write, err)
		}
		if read, write, err := c.Access(t.Context(), target, signin.User{ID: 10, Login: maintainer.Login}); read || write ||
			err != nil {
			t.Errorf("%s: a former holder of the login gets %t, %t, %v", level, read, write, err)
		}
	}
}

func TestWhatANewTokenIsRefusedIsNoAnswerAboutThePerson(t *testing.T) {
	for _, status := range []int{403, 404} {
		for name, ask := range map[string]func(context.Context, *Client) (bool, error){
			"CanWrite": func(ctx context.Context, c *Client) (bool, error) { return c.CanWrite(ctx, target, maintainer.Login) },
			"Access": func(ctx context.Context, c *Client) (bool, error) {
				read, _, err := c.Access(ctx, target, maintainer)
				return read, err
			},
		} {
			synctest.Test(t, func(t *testing.T) {
				c, _ := clientOf(t, answer(status, `{"message": "No"}`))
				for i, step := range []struct {
					after time.Duration
					fresh bool
				}{{0, true}, {20 * time.Second, true}, {20 * time.Second, false}, {time.Hour, true}, {time.Minute, false}} {
					time.Sleep(step.after)
					allowed, err := ask(t.Context(), c)
					answered := err == nil || fault.Is(err, fault.Refused)
					if allowed || answered == step.fresh {
						t.Errorf("%s with %d, step %d: got %t, %#v", name, status, i, allowed, err)
					}
				}
			})
		}
	}
}

func TestALoginThatIsNoUserIsAnsweredAtOnce(t *testing.T) {
	c, _ := clientOf(t, answer(404, `{"message": "nobody is not a user"}`))
	if write, err := c.CanWrite(t.Context(), target, "nobody"); write || err != nil {
		t.Errorf("got %t, %v", write, err)
	}
}
