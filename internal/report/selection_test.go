package report_test

import "github.com/previewbot/previewbot/internal/ledger"

func selections() testCases {
	selected := func(selection ledger.Selection) edit { return func(p *ledger.Preview) { p.Selection = selection } }
	leftOut := []ledger.LeftOut{{Service: "api", Fallback: "https://api.staging.acme.dev/@all/[a](b)`*"},
		{Service: "docs"}}
	return testCases{
		"left-out":   {selected(ledger.Selection{LeftOut: leftOut})},
		"inherited":  {second, selected(ledger.Selection{Inherited: []ledger.Inherited{{Service: "web", From: 68}}})},
		"unreadable": {selected(ledger.Selection{Unknown: ledger.FilesUnreadable})},
		"cut-short":  {selected(ledger.Selection{Unknown: ledger.FilesCutShort})},
		"deep-stack": {selected(ledger.Selection{Unknown: ledger.TooManyAncestors})},
	}
}
