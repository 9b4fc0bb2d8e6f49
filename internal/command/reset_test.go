package command_test

import (
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/command"
	"github.com/previewbot/previewbot/internal/ledger"
)

func TestANearMissOfResetDropsNoData(t *testing.T) {
	const reset = ledger.VerbReset
	for comment, want := range map[string]ledger.Command{
		"/preview reset":                       {Verb: reset},
		"Rewritten.\r\n/Preview RESET, please": {Verb: reset},
		"`/preview reset`":                     {Verb: reset},
		"/preview reset main":                  {Verb: reset, Argument: "main", Problem: ledger.ReplyExtraWords},
		"/preview reset the database":          {Verb: reset, Argument: "database", Problem: ledger.ReplyExtraWords},
		"**/preview reset**":                   {Verb: reset, Problem: ledger.ReplyNotPlain},
		"`/preview reset`\nwould fix that":     {Verb: reset, Problem: ledger.ReplyNotPlain},
		"/preview reset-db":                    {Verb: ledger.VerbUnknown, Argument: "reset-db"},
		"/preview rest":                        {Verb: ledger.VerbUnknown, Argument: "rest"},
		"Should I run /preview reset?":         {},
		"`/preview reset` drops the data":      {},
		"> /preview reset":                     {},
	} {
		if got, found := command.Parse(comment); got != want || found != (want.Verb != "") {
			t.Errorf("%q means %+v, want %+v", comment, got, want)
		}
	}
}

func TestALongCommitIsNotTakenForAGeneratedSecret(t *testing.T) {
	commit := strings.Repeat("3f", 32)
	if got, _ := command.Parse("/preview approve " + commit); got.Argument != commit {
		t.Errorf("the argument is %q", got.Argument)
	}
}
