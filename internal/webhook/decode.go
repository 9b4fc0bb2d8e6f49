package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/previewbot/previewbot/internal/github"
	"github.com/previewbot/previewbot/internal/ledger"
)

// Delivery is a verified webhook.
type Delivery struct {
	Event, ID string
	Body      []byte
}

// Hint is what a delivery means for the ledger.
type Hint struct {
	// Ignored says why it means nothing.
	Ignored string
	// Owner is the account, or OWNER/NAME, that must be allowed.
	Owner string
	// Sweep means that whole repositories changed, and not one pull request.
	Sweep bool
	Key   ledger.Key
	Note  ledger.Note
}

// envelope is what every event has.
type envelope struct {
	Action       string              `json:"action"`
	Repository   github.Repository   `json:"repository"`
	Installation github.Installation `json:"installation"`
}

// event says which actions of an event matter, and what they mean.
type event struct {
	actions []string
	decode  func(d Delivery, e envelope, app int64) (Hint, error)
}

func events() map[string]event {
	return map[string]event{
		"pull_request": {[]string{
			"opened", "reopened", "synchronize", "closed", "ready_for_review", "converted_to_draft", "labeled", "unlabeled", "edited", "unlocked",
		}, decodePull},
		"installation":              {[]string{"created", "deleted", "unsuspend"}, decodeInstallation},
		"installation_repositories": {[]string{"added", "removed"}, decodeInstallation},
		"repository":                {[]string{"renamed", "transferred", "privatized", "publicized", "unarchived", "deleted"}, decodeRepository},
	}
}

// Decode reads only the fields that it needs, of the events and actions that
// it knows, so that nothing GitHub adds or changes elsewhere can break it.
func Decode(d Delivery, app int64) (Hint, error) {
	if !json.Valid(d.Body) {
		return Hint{}, errors.New("the payload is not JSON")
	}
	known, ok := events()[d.Event]
	if !ok {
		return Hint{Ignored: "this event does not affect previews"}, nil
	}
	e, err := parse[envelope](d)
	switch {
	case err != nil:
		return Hint{}, err
	case !slices.Contains(known.actions, e.Action):
		return Hint{Ignored: "this action does not affect previews"}, nil
	case e.Installation.ID <= 0:
		return Hint{Ignored: "it names no installation, so it is not an App's webhook"}, nil
	}
	return known.decode(d, e, app)
}

func parse[T any](d Delivery) (payload T, _ error) {
	if err := json.Unmarshal(d.Body, &payload); err != nil {
		return payload, fmt.Errorf("the payload is not a %s event: %w", d.Event, err)
	}
	return payload, nil
}

// wake returns the hint that makes one record of the event's repository due.
func (e envelope) wake(number int, note ledger.Note) (Hint, error) {
	if e.Repository.ID <= 0 || number < 0 {
		return Hint{}, errors.New("the payload names no repository or pull request")
	}
	note.Installation = e.Installation.ID
	return Hint{Owner: e.Repository.FullName, Key: ledger.Key{Repo: e.Repository.ID, Number: number}, Note: note}, nil
}

func decodePull(d Delivery, e envelope, _ int64) (Hint, error) {
	payload, err := parse[struct {
		Pull   github.PullRequest `json:"pull_request"`
		Before string             `json:"before"`
	}](d)
	if err != nil {
		return Hint{}, err
	}
	if !payload.Pull.Complete() {
		return Hint{}, errors.New("the payload has no whole pull request")
	}
	pull := payload.Pull.Summary()
	return e.wake(pull.Number, ledger.Note{Announced: &ledger.Announcement{
		Facts: pull.Facts, UpdatedAt: pull.UpdatedAt, Before: payload.Before, Opened: e.Action == "opened", Reopened: e.Action == "reopened",
	}})
}

func decodeInstallation(_ Delivery, e envelope, _ int64) (Hint, error) {
	return Hint{Sweep: true, Owner: e.Installation.Account.Login}, nil
}

func decodeRepository(_ Delivery, e envelope, _ int64) (Hint, error) {
	return Hint{Sweep: true, Owner: e.Repository.FullName, Key: ledger.Key{Repo: e.Repository.ID}}, nil
}
