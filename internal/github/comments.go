package github

import (
	"context"
	"net/http"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview"
	"github.com/previewbot/previewbot/internal/report"
)

// Comment is a comment on an issue or a pull request.
type Comment struct {
	ID   int64  `json:"id"`
	Body string `json:"body"`
	User User   `json:"user"`
	App  struct {
		ID int64 `json:"id"`
	} `json:"performed_via_github_app"`
}

// IsOurs reports whether the App wrote it as its preview comment. Anyone can
// paste the marker, and a person can comment through the App.
func (c Comment) IsOurs(app int64) bool {
	_, _, marked := report.Marker(c.Body)
	return marked && c.App.ID == app && c.User.Type == "Bot"
}

type commentBody struct {
	Body string `json:"body"`
}

// OwnComments returns the App's preview comments, oldest first.
func (c *Client) OwnComments(ctx context.Context, at preview.Target) ([]report.Posted, error) {
	var own []report.Posted
	err := eachPage(ctx, c, inRepo(at, http.MethodGet, "/issues/%d/comments", at.Number), func(page []Comment) {
		for _, comment := range page {
			if comment.IsOurs(c.options.App) {
				own = append(own, report.Posted{ID: comment.ID, Body: comment.Body})
			}
		}
	})
	return own, err
}

// CreateComment adds a comment.
func (c *Client) CreateComment(ctx context.Context, at preview.Target, body string) (int64, error) {
	comment, err := fetch[Comment](ctx, c, inRepo(at, http.MethodPost, "/issues/%d/comments", at.Number).with(commentBody{body}))
	return comment.ID, err
}

// EditComment replaces a comment's body.
func (c *Client) EditComment(ctx context.Context, at preview.Target, id int64, body string) error {
	return c.do(ctx, inRepo(at, http.MethodPatch, "/issues/comments/%d", id).with(commentBody{body}))
}

// DeleteComment removes a comment.
func (c *Client) DeleteComment(ctx context.Context, at preview.Target, id int64) error {
	return c.do(ctx, inRepo(at, http.MethodDelete, "/issues/comments/%d", id))
}

// React acknowledges a command's comment.
func (c *Client) React(ctx context.Context, at preview.Target, reaction ledger.Reaction) error {
	body := map[string]string{"content": "confused"}
	if reaction.Accepted {
		body["content"] = "+1"
	}
	return c.do(ctx, inRepo(at, http.MethodPost, "/issues/comments/%d/reactions", reaction.Comment).with(body))
}
