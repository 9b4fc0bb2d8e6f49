package fakegithub

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const (
	completed       = "completed"
	maxSummaryBytes = 65_535
)

// CheckRun is one of the App's check runs.
type CheckRun struct {
	ID         int64       `json:"id"`
	Name       string      `json:"name"`
	HeadSHA    string      `json:"head_sha"`
	ExternalID string      `json:"external_id"`
	DetailsURL string      `json:"details_url"`
	Status     string      `json:"status"`
	Conclusion string      `json:"conclusion,omitempty"`
	Output     CheckOutput `json:"output"`
}

// CheckOutput is the text of a check run.
type CheckOutput struct {
	Title   string `json:"title"`
	Summary string `json:"summary"`
	Text    string `json:"text"`
}

type checkRunJSON struct {
	CheckRun
	App *appJSON `json:"app"`
}

// CheckRuns returns the runs on a commit, oldest first.
func (repo *Repo) CheckRuns(sha string) []CheckRun {
	repo.s.mu.Lock()
	defer repo.s.mu.Unlock()
	var runs []CheckRun
	for _, run := range repo.checkRuns {
		if run.HeadSHA == sha {
			runs = append(runs, *run)
		}
	}
	return runs
}

// Rerun presses "Re-run" on a check run. The event lists no pull request, as happens with forks.
func (repo *Repo) Rerun(run CheckRun, sender string) {
	repo.s.applyAndDeliver(func() event {
		e := repo.event("check_run", "rerequested", sender)
		e.CheckRun = &checkRunJSON{run, repo.s.appJSON()}
		return e
	})
}

func (repo *Repo) createCheckRun(r *request) wire.Reply {
	run := CheckRun{Status: "queued"}
	if err := json.Unmarshal(r.Body, &run); err != nil {
		return badJSON()
	}
	if _, ok := repo.commits[run.HeadSHA]; !ok {
		return invalid("No commit found for SHA: " + run.HeadSHA)
	}
	if err := run.completeAndValidate(); err != nil {
		return invalid(err.Error())
	}
	run.ID = repo.s.nextID()
	repo.checkRuns = append(repo.checkRuns, &run)
	return wire.JSON(http.StatusCreated, checkRunJSON{run, repo.s.appJSON()})
}

// updateCheckRun updates a check run. A request to reopen a completed run succeeds, but the run stays completed.
func (repo *Repo) updateCheckRun(r *request) wire.Reply {
	stored := find(repo.checkRuns, func(run *CheckRun) bool { return run.ID == r.number("id") })
	if stored == nil {
		return notFound()
	}
	run := *stored
	if err := json.Unmarshal(r.Body, &run); err != nil {
		return badJSON()
	}
	run.ID, run.HeadSHA = stored.ID, stored.HeadSHA
	if err := run.completeAndValidate(); err != nil {
		return invalid(err.Error())
	}
	*stored = run
	return wire.JSON(http.StatusOK, checkRunJSON{run, repo.s.appJSON()})
}

// completeAndValidate marks a run as completed if it has a conclusion, and reports why GitHub would reject the run.
func (run *CheckRun) completeAndValidate() error {
	if run.Conclusion != "" {
		run.Status = completed
	}
	conclusions := []string{"action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out"}
	switch out := run.Output; {
	case run.Name == "":
		return errors.New("name wasn't supplied")
	case !slices.Contains([]string{"queued", "in_progress", completed}, run.Status):
		return errors.New("status is not one that an App may set")
	case run.Status == completed && !slices.Contains(conclusions, run.Conclusion):
		return errors.New("a completed run needs a valid conclusion")
	case out != CheckOutput{} && (out.Title == "" || out.Summary == ""):
		return errors.New("output needs a title and a summary")
	case len(out.Summary) > maxSummaryBytes || len(out.Text) > maxSummaryBytes:
		return errors.New("output exceeds a maximum bytesize of 65535")
	}
	return nil
}

func (repo *Repo) listCheckRuns(r *request) wire.Reply {
	sha, ok := repo.resolve(r.http.PathValue("ref"))
	if !ok {
		return invalid("No commit found for SHA: " + sha)
	}
	var items []checkRunJSON
	seen := map[string]bool{}
	for _, run := range slices.Backward(repo.checkRuns) {
		if run.HeadSHA != sha || seen[run.Name] {
			continue
		}
		seen[run.Name] = r.Query.Get("filter") != "all"
		appID := strconv.FormatInt(repo.s.app.ID, 10)
		if r.allows("check_name", run.Name) && r.allows("status", run.Status) && r.allows("app_id", appID) {
			items = append(items, checkRunJSON{*run, repo.s.appJSON()})
		}
	}
	type envelope struct {
		Total int            `json:"total_count"`
		Runs  []checkRunJSON `json:"check_runs"`
	}
	return listIn(repo.s, r, items, func(page []checkRunJSON) envelope { return envelope{len(items), page} })
}
