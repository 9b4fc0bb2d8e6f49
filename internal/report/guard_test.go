package report_test

import (
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

const guardImage = "us-docker.pkg.dev/acme-previews/previewbot/bot"

// guarded makes the first service the entry, with a guard that visitors can reach.
func guarded(p *ledger.Preview) {
	signIn(p)
	s := &p.Services[0]
	s.Route, s.GuardOpen, s.Guard = "/", true, ledger.Guard{Entry: true, SignsIn: true, PortProbe: true}
	s.GuardImage = ledger.Image{Reference: guardImage + ":v1", Digest: "sha256:0123"}
}

func guards() testCases {
	first := func(change func(*ledger.Service)) edit { return func(p *ledger.Preview) { change(&p.Services[0]) } }
	probeFailedIn := func(container string) edit {
		return func(p *ledger.Preview) {
			failed(fault.StartupProbe, probeMessage)(p)
			p.Options.Logs = true
			p.Services[0].Failure.Logs = []string{
				`STARTUP TCP probe failed 240 times consecutively for container "` + container + `" on port 8080.`,
			}
		}
	}
	imageless := first(func(s *ledger.Service) { s.GuardImage.Digest = "" })
	return testCases{
		"ready": {guarded},
		"open-paths": {
			guarded, first(func(s *ledger.Service) { s.Guard.OpenPaths = []spec.PathPattern{"/webhooks/**", "/ping"} }),
		},
		"not-open-yet":       {guarded, in(ledger.Deploying), first(func(s *ledger.Service) { s.GuardOpen = false })},
		"no-room":            {signIn, first(func(s *ledger.Service) { s.Guard.NoRoom = true })},
		"application-failed": {guarded, probeFailedIn(spec.MainContainer)},
		"guard-failed":       {guarded, probeFailedIn(spec.GuardContainer)},
		"waiting-image":      {guarded, in(ledger.Waiting), imageless},
		"image-missing":      {guarded, failed(fault.ImageMissing, "MANIFEST_UNKNOWN"), imageless},
		"image-unreadable": {
			guarded, failed(fault.ImageUnreadable, "The service agent cannot read "+guardImage+"@sha256:0123."),
		},
	}
}
