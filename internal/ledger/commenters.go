package ledger

import (
	"slices"
	"time"
)

// StrangerRepliesPerHour is how many commands from people without write access
// are answered on one pull request.
const StrangerRepliesPerHour = 10

// maxOperatorCommands is how many of the operator's commands wait. One more
// replaces the oldest, so that the newest always gets in.
const maxOperatorCommands = 50

// Commenters is what GitHub has said about the people who gave commands. It
// decides whom to ask about and in what order. It never authorises a command.
type Commenters struct {
	// Writers had write access when they were last asked about.
	Writers []string `json:"writers,omitempty"`
	// Refused were found to have none, in the hour from Controls.StrangersSince.
	Refused []string `json:"refused,omitempty"`
	// Unanswered are those whose last read failed, the longest ago first.
	Unanswered []string `json:"unanswered,omitempty"`
	// Failures counts the passes in a row in which a read failed.
	Failures int `json:"failures,omitempty"`
}

// Mutes reports whether an author's commands are dropped unread: the author was
// refused in this hour, and the hour's replies to strangers are used up.
func (c *Controls) Mutes(author string, now time.Time) bool {
	usedUp := now.Sub(c.StrangersSince) < time.Hour && c.Strangers >= StrangerRepliesPerHour
	return usedUp && slices.Contains(c.Commenters.Refused, author)
}

// LikelyWriter guesses, with no read, whether a command's author has write access.
func (r *Record) LikelyWriter(c Command) bool {
	if slices.Contains(r.Controls.Commenters.Refused, c.Author) {
		return false
	}
	pushedTheBranch := c.Author == r.Pull.Author && !r.Pull.Fork
	return c.Member || pushedTheBranch || slices.Contains(r.Controls.Commenters.Writers, c.Author)
}

func (c Command) fromEvent() bool { return !c.FromOperator() && !c.FromComment() }

// Admit puts a new command in the inbox, and reports whether there was room.
// Comments, the operator and other events each have room of their own. The sweep
// brings back a comment's command that finds no room, or is displaced.
func (r *Record) Admit(c Command) bool {
	sameSource, limit := Command.fromEvent, MaxCommands
	if c.FromOperator() {
		sameSource, limit = Command.FromOperator, maxOperatorCommands
	} else if c.FromComment() {
		sameSource = Command.FromComment
	}
	waiting := slices.DeleteFunc(slices.Clone(r.Inbox.Commands), func(w Command) bool { return !sameSource(w) })
	dropped := Command{}
	switch {
	case len(waiting) < limit:
		r.Inbox.Commands = append(slices.Clip(r.Inbox.Commands), c)
		return true
	case c.FromOperator():
		dropped = waiting[0]
	case c.FromComment():
		dropped = r.lowestPriority(append(waiting, c))
	default:
		dropped = c
	}
	r.Inbox.Commands = slices.DeleteFunc(append(slices.Clone(r.Inbox.Commands), c), func(w Command) bool {
		return w.ID == dropped.ID
	})
	return dropped.ID != c.ID
}

// lowestPriority picks the command to drop from a full inbox. It picks a stranger's
// command before a likely writer's, then one by the author who has the most, then the last.
func (r *Record) lowestPriority(commands []Command) (least Command) {
	counts := map[string]int{}
	for _, c := range commands {
		counts[c.Author]++
	}
	worst := 0
	for _, c := range commands {
		score := counts[c.Author]
		if !r.LikelyWriter(c) {
			score += len(commands)
		}
		if score >= worst {
			least, worst = c, score
		}
	}
	return least
}
