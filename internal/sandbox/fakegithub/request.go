package fakegithub

import "time"

// headJSON is a check suite or a merge group.
type headJSON struct {
	HeadSHA   string    `json:"head_sha"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// RerunSuite presses "Re-run all checks" on a commit. The event lists no pull request, as happens with forks.
func (repo *Repo) RerunSuite(sha, sender string) {
	repo.s.applyAndDeliver(func() event {
		e := repo.event("check_suite", "rerequested", sender)
		e.CheckSuite = &headJSON{HeadSHA: sha, UpdatedAt: now()}
		return e
	})
}

// Enqueue makes the merge queue request the checks of a commit.
func (repo *Repo) Enqueue(sha string) {
	repo.s.applyAndDeliver(func() event {
		repo.branches["gh-readonly-queue/main/pr-1-"+sha] = sha
		e := repo.event("merge_group", "checks_requested", Maintainer)
		e.MergeGroup = &headJSON{HeadSHA: sha}
		return e
	})
}

// DeleteCommentAs deletes a comment, which must exist, and sends the webhook.
func (p *Pull) DeleteCommentAs(sender string, id int64) {
	repo := p.repo
	repo.s.applyAndDeliver(func() event {
		pull := repo.pullJSON(repo.pulls[p.number])
		e := repo.event("issue_comment", "deleted", sender)
		e.Comment = repo.commentJSON(find(repo.comments, func(c *Comment) bool { return c.ID == id }))
		e.Issue = &issueJSON{Number: p.number, State: pull.State, PullRequest: map[string]string{"html_url": pull.HTMLURL}}
		repo.removeComment(id)
		return e
	})
}
