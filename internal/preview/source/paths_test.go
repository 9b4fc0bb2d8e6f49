package source

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestAncestors(t *testing.T) {
	type pulls = []ledger.Pull
	pull := func(number int, branch, base string) ledger.Pull {
		return ledger.Pull{Number: number, Branch: branch, Facts: ledger.Facts{Base: base}, Stacked: base != "main"}
	}
	child, fork := pull(100, "child", "1"), pull(1, "1", "main")
	fork.Fork = true
	var chain pulls
	for n := 1; n < 50; n++ {
		chain = append(chain, pull(n, strconv.Itoa(n), strconv.Itoa(n+1)))
	}
	for name, test := range map[string]struct {
		open pulls
		want []int
	}{
		"nearest first": {pulls{pull(2, "2", "main"), child, pull(1, "1", "2")}, []int{1, 2}},
		"a cycle": {
			pulls{child, pull(1, "1", "2"), pull(2, "2", "child"), pull(3, "2", "1")}, []int{1, 2, 3},
		},
		"a fork's branch":         {pulls{fork}, nil},
		"from the default branch": {pulls{pull(1, "1", "main"), pull(2, "main", "release")}, []int{1}},
		"too many":                {chain, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
	} {
		if diff := cmp.Diff(test.want, ancestors(child, test.open)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
