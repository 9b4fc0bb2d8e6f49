package driver

import (
	"slices"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestRepositoriesTakeTurns(t *testing.T) {
	var q fairQueue
	push := func(numbers ...int) {
		for _, n := range numbers {
			q.Push(ledger.Key{Repo: int64(n / 10), Number: n})
		}
	}
	push(11, 12, 13, 14, 21, 31, 32)
	got := []int{q.Pop().Number, q.Pop().Number}
	push(22)
	for q.Len() > 0 {
		got = append(got, q.Pop().Number)
	}
	if want := []int{11, 21, 31, 12, 22, 32, 13, 14}; !slices.Equal(got, want) || len(q.waiting) != 0 {
		t.Errorf("order %v with %d lines left, want %v and none", got, len(q.waiting), want)
	}
}
