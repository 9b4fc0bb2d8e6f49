package github

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestChangedFilesAreCompleteOnlyIfAllWereListed(t *testing.T) {
	for changed, want := range map[int]bool{1: true, 2: false, maxPullFiles: false} {
		c, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/files") {
				fmt.Fprint(w, `[{"filename": "new", "previous_filename": "old"}]`)
			} else {
				fmt.Fprintf(w, `{"changed_files": %d}`, changed)
			}
		})
		paths, complete, err := c.ChangedFiles(t.Context(), target)
		if err != nil || complete != want || complete && !cmp.Equal(paths, []string{"new", "old"}) {
			t.Errorf("%d changed: got %q, %t, %v", changed, paths, complete, err)
		}
	}
}
