package demo

import (
	"fmt"
	"io"
	"strings"
)

// narrator prints the demo's steps as plain text.
type narrator struct {
	out   io.Writer
	steps int
}

func (n *narrator) say(format string, args ...any) { fmt.Fprintf(n.out, format+"\n", args...) }

// step announces something that the demo does.
func (n *narrator) step(format string, args ...any) {
	n.steps++
	n.say("\n%d. %s", n.steps, fmt.Sprintf(format, args...))
}

// observed prints something that the demo has checked.
func (n *narrator) observed(format string, args ...any) { n.say("   "+format, args...) }

// quote shows a text under a title.
func (n *narrator) quote(title, text string) {
	n.observed("%s:", title)
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		n.say("%s", strings.TrimRight("     | "+line, " "))
	}
}
