// Package quota measures a burst of pull requests under Cloud Run's and
// GitHub's documented quotas. The measuring is a test, for its virtual time.
package quota

import "time"

const rollout = 10 * time.Second

// The documented quotas. GitHub does not say which requests create content, so
// every POST is taken to.
const (
	runWritesPerMinute = 180
	runReadsPerMinute  = 3000
	contentPerMinute   = 80
	contentPerHour     = 500
	callsPerHour       = 5000
)

// Times are how long after the burst each thing was true of every pull request.
type Times struct{ Serving, Linked, Published time.Duration }

// Figures are what a burst came to.
type Figures struct {
	Times
	// Overtaking counts less urgent writes made while a link was overdue.
	Overtaking           int
	GitHubCalls, Refused int
}

// Least returns the times that the quotas allow at best. A pull request needs
// one create in Cloud Run, and a comment, a check, a deployment and its status.
// Content can be made before its rollout ends, and edited for nothing.
func Least(pulls int) Times {
	serving := time.Duration((pulls-1)/runWritesPerMinute)*time.Minute + rollout
	return Times{Serving: serving, Linked: max(serving, leastForContent(pulls)), Published: max(serving, leastForContent(4*pulls))}
}

func leastForContent(posts int) time.Duration {
	hours, rest := (posts-1)/contentPerHour, (posts-1)%contentPerHour
	return time.Duration(hours)*time.Hour + time.Duration(rest/contentPerMinute)*time.Minute
}
