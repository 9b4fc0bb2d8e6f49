package engine

import "github.com/previewbot/previewbot/internal/ledger"

// subjects has one entry for each row of kinds().
func subjects() []subject {
	const (
		image      = "image: us-docker.pkg.dev/acme/app/web:1"
		plain      = "services: {web: {" + image + "}}\n"
		built      = "services: {web: {build: web}}\n"
		ownAccount = "identity: per-preview\n"

		editIsIdempotent = "an edit adds a member once, however often it is sent"
		noMarks          = "a member of a policy carries no marks"
		nameIsMarks      = "its marks are its name, so a stranger's has another name"
		onlyInLedger     = "a slot is the pull request's own number in the ledger, with no name or marks"
	)
	namedByMarks := map[clause]string{createForeign: nameIsMarks, removeForeign: nameIsMarks}
	return []subject{
		{
			kind: ledger.KindSlot, config: plain,
			exempt: map[clause]string{createForeign: onlyInLedger, removeForeign: onlyInLedger, foundByMarks: onlyInLedger},
		},
		{
			kind: ledger.KindSecret, config: "services: {web: {" + image + ", secrets: {KEY: {generate: true}}}}",
			refusal: "belongs to a secret without its marks",
		},
		{
			kind: ledger.KindDatabase, config: plain + "databases: {main: {from: shop}}",
			refusal: "that is not this preview's",
		},
		{
			kind:     ledger.KindSecretReaders,
			config:   ownAccount + "services: {web: {" + image + ", secrets: {KEY: preview-key}}}",
			markedBy: ledger.KindAccount, resends: editIsIdempotent,
			exempt: map[clause]string{
				removeForeign: "the secret is never ours, and the member that we added is removed whoever has the address now",
				foundByMarks:  noMarks,
			},
		},
		{kind: ledger.KindAccount, config: ownAccount + plain},
		{kind: ledger.KindImage, config: built, exempt: namedByMarks},
		{kind: ledger.KindJob, config: plain + "hooks: {setup: {command: [./setup]}}"},
		{
			kind: ledger.KindInvokers, config: "services: {web: {" + image + ", access: private}}",
			markedBy: ledger.KindService, resends: editIsIdempotent, exempt: map[clause]string{foundByMarks: noMarks},
		},
		{
			kind: ledger.KindSource, config: built, exempt: namedByMarks,
			resends: "each upload has a name of its own, and the earlier upload is deleted",
		},
		{kind: ledger.KindBuild, config: built, exempt: namedByMarks},
		{kind: ledger.KindService, config: plain},
		{
			kind: ledger.KindIAPViewers, config: "services: {web: {" + image + ", access: iap}}",
			markedBy: ledger.KindService, resends: editIsIdempotent, exempt: map[clause]string{foundByMarks: noMarks},
		},
	}
}
