package driver

import (
	"slices"
	"sync"

	"github.com/previewbot/previewbot/internal/ledger"
)

// fairQueue is a workqueue.Queue that takes keys from each repository in turn. So a busy repository delays another by
// one pass, and not by its whole backlog. The queue holds back the keys of a repository that has reached
// workersPerRepository.
type fairQueue struct {
	mu      sync.Mutex
	waiting map[int64][]ledger.Key
	// turns lists the repositories that have keys waiting, in the order in which they are served.
	turns []int64
	size  int
	// running counts the keys that were handed out and are not finished.
	running map[int64]int
}

func (q *fairQueue) Touch(ledger.Key) {}

// Len leaves out the keys that are held back.
func (q *fairQueue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := q.size
	for repo := range q.running {
		if !q.hasRoom(repo) {
			size -= len(q.waiting[repo])
		}
	}
	return size
}

func (q *fairQueue) hasRoom(repo int64) bool { return q.running[repo] < workersPerRepository }

func (q *fairQueue) Push(key ledger.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting, q.running = map[int64][]ledger.Key{}, map[int64]int{}
	}
	if len(q.waiting[key.Repo]) == 0 {
		q.turns = append(q.turns, key.Repo)
	}
	q.waiting[key.Repo] = append(q.waiting[key.Repo], key)
	q.size++
}

func (q *fairQueue) Pop() ledger.Key {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.turns, q.hasRoom)
	repo := q.turns[i]
	line := q.waiting[repo]
	q.turns = slices.Delete(q.turns, i, i+1)
	if len(line) == 1 {
		delete(q.waiting, repo)
	} else {
		q.waiting[repo], q.turns = line[1:], append(q.turns, repo)
	}
	q.size--
	q.running[repo]++
	return line[0]
}

// finish notes that the pass of a key that was handed out has ended.
func (q *fairQueue) finish(key ledger.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running[key.Repo]--
	if q.running[key.Repo] == 0 {
		delete(q.running, key.Repo)
	}
}
