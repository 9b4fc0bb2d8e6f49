// Package source reads what a preview is of: the pull request, its config and its
// changed files. It owns the rules for a read that lags or fails.
package source

// Installation is the App on one account.
type Installation struct {
	ID        int64
	Account   string
	Suspended bool
}
