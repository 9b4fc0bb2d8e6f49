package driver

import "github.com/previewbot/previewbot/internal/ledger"

// fairQueue hands out keys from each repository in turn, so that a busy one
// delays another by one pass and not by its whole backlog. It is a
// workqueue.Queue, whose caller does the locking.
type fairQueue struct {
	lines map[int64][]ledger.Key
	// turns holds the repositories that have a line, next first.
	turns []int64
	size  int
}

func (q *fairQueue) Touch(ledger.Key) {}

func (q *fairQueue) Len() int { return q.size }

func (q *fairQueue) Push(key ledger.Key) {
	if q.lines == nil {
		q.lines = map[int64][]ledger.Key{}
	}
	if len(q.lines[key.Repo]) == 0 {
		q.turns = append(q.turns, key.Repo)
	}
	q.lines[key.Repo] = append(q.lines[key.Repo], key)
	q.size++
}

func (q *fairQueue) Pop() ledger.Key {
	repo := q.turns[0]
	line := q.lines[repo]
	q.turns = q.turns[1:]
	if len(line) == 1 {
		delete(q.lines, repo)
	} else {
		q.lines[repo], q.turns = line[1:], append(q.turns, repo)
	}
	q.size--
	return line[0]
}
