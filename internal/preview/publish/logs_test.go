package publish

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLogTail(t *testing.T) {
	repeat := func(line string, n int) []string { return slices.Repeat([]string{line}, n) }
	x := func(n int) string { return strings.Repeat("x", n) }
	for name, test := range map[string]struct{ entries, want []string }{
		"blank":             {[]string{"", " \n"}, nil},
		"colours and CRLF":  {[]string{"\x1b[31mpanic\x1b[0m\r\n\tat main.go"}, []string{"panic", "\tat main.go"}},
		"the last lines":    {append(repeat("old", 5), repeat("new", maxLogLines)...), repeat("new", maxLogLines)},
		"the last bytes":    {append(repeat(x(299), 20), "end"), append(repeat(x(299), 9), "end")},
		"cut between runes": {[]string{strings.Repeat("é", 200)}, []string{strings.Repeat("é", 148) + "…"}},
		"masked before cut": {[]string{x(285) + " ghp_" + x(36)}, []string{x(285) + " ***"}},
		"a key over entries": {
			[]string{"key:", "-----BEGIN PRIVATE" + " KEY-----", "abc", "-----END PRIVATE KEY-----", "done"},
			[]string{"key:", "***", "done"},
		},
	} {
		if diff := cmp.Diff(test.want, logTail(test.entries)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
