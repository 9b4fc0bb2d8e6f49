package ledger_test

import (
	"strconv"
	"testing"

	"github.com/previewbot/previewbot/internal/ledger"
)

func said(comment int, author string) ledger.Command {
	return ledger.Command{
		ID:      ledger.CommentID(int64(comment)),
		Actor:   ledger.ActorCommenter,
		Comment: int64(comment),
		Author:  author,
	}
}

func TestStrangersCrowdNobodyOut(t *testing.T) {
	member := said(900, "max")
	member.Member = true
	crowd := func(n int) string { return "stranger-" + strconv.Itoa(n) }
	for name, test := range map[string]struct {
		stranger func(int) string
		command  ledger.Command
	}{
		"anyone, against one stranger": {func(int) string { return "stranger" }, said(900, "ada")},
		"a member":                     {crowd, member},
		"a known writer":               {crowd, said(900, "wendy")},
		"the branch's author":          {crowd, said(900, "dev")},
		"the operator":                 {crowd, ledger.Command{ID: "operator-1", Actor: ledger.ActorOperator}},
		"a Re-run":                     {crowd, ledger.Command{ID: "check-1", Actor: ledger.ActorRerun}},
	} {
		var record ledger.Record
		record.Pull.Author, record.Controls.Commenters.Writers = "dev", []string{"wendy"}
		for n := 1; n <= 200; n++ {
			if n == 100 {
				record.Admit(test.command)
			}
			record.Admit(said(n, test.stranger(n)))
		}
		if waiting := len(record.Inbox.Commands); !record.Received(test.command) || waiting > ledger.MaxCommands+1 {
			t.Errorf("%s: received is %t, with %d waiting", name, record.Received(test.command), waiting)
		}
	}
}

func TestTheOperatorsNewestCommandAlwaysGetsIn(t *testing.T) {
	var record ledger.Record
	for n := range 300 {
		command := ledger.Command{ID: "operator-" + strconv.Itoa(n), Actor: ledger.ActorOperator}
		if !record.Admit(command) || !record.Received(command) {
			t.Fatalf("command %d was refused", n)
		}
	}
	if waiting := len(record.Inbox.Commands); waiting != 50 {
		t.Errorf("%d commands wait, want 50", waiting)
	}
}

func TestACommentStaysReceivedAfterItLeavesDone(t *testing.T) {
	var record ledger.Record
	for n := 1; n <= 300; n++ {
		record.Controls.MarkDone(said(n, "ada"))
	}
	for n := 1; n <= 301; n++ {
		if got := record.Received(said(n, "ada")); got != (n <= 300) {
			t.Errorf("comment %d: received is %t", n, got)
		}
	}
	if remembered := len(record.Controls.Done); remembered != 200 {
		t.Errorf("%d ids are kept, want 200", remembered)
	}
}
