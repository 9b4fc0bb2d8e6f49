package report_test

import (
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// routed adds a working gateway, which serves each service at a path.
func routed(paths ...string) edit {
	return func(p *ledger.Preview) {
		for i, path := range paths {
			p.Services[i].Route = path
		}
		gateway := service("gateway")
		gateway.Name, gateway.Verified = spec.GatewayRole, "1"
		gateway.Image.Reference = "us-docker.pkg.dev/acme-previews/previewbot/bot:v1"
		p.Services = append(p.Services, gateway)
	}
}

// signIn sets `access: reviewers` on the services that the record already has.
func signIn(p *ledger.Preview) {
	p.Options.SharePage = "https://previewbot.acme.dev/share/42/69"
	for i := range p.Services {
		p.Services[i].Profile.Access = spec.AccessReviewers
	}
}

func reviewers(p *ledger.Preview) {
	signIn(p)
	routed("/")(p)
}

// gatewayIs sets the state of a gateway that has never served.
func gatewayIs(state ledger.State, failure *ledger.Failure) edit {
	return func(p *ledger.Preview) {
		s := p.Service(spec.GatewayRole)
		p.State, s.State, s.Failure, s.Verified, s.Revision, s.Serving = state, state, failure, "", "", ""
	}
}

func gateways() testCases {
	starting := gatewayIs(ledger.Deploying, nil)
	held := func(state ledger.State, cause fault.Cause, message string) edit {
		return func(p *ledger.Preview) {
			starting(p)
			p.State, p.Delay = state, ledger.Delay{Cloud: true, Lasting: true, Cause: cause, Message: message}
		}
	}
	imageless := func(p *ledger.Preview) { p.Service(spec.GatewayRole).Image.Digest = "" }
	return testCases{
		"ready":           {reviewers},
		"routes":          {second, signIn, routed("/api", "/")},
		"routes-public":   {second, routed("/api", "/")},
		"unrouted":        {second, signIn, routed("", "/")},
		"deploying":       {reviewers, starting, in(ledger.Deploying)},
		"deploying-again": {reviewers, in(ledger.Deploying), servingEarlier},
		"starting":        {reviewers, starting},
		"service-failed":  {reviewers, starting, failed(fault.StartupProbe, probeMessage)},
		"bad-config": {
			reviewers,
			servingEarlier,
			because(ledger.Failed, ledger.BadConfig, `.github/preview.yaml:9:16: there is no service "wbe"`),
		},
		"propagation":   {reviewers, held(ledger.Waiting, fault.Propagation, "")},
		"account-quota": {reviewers, held(ledger.Queued, fault.AccountQuota, "")},
		"cannot-call": {
			reviewers, held(ledger.Failed, fault.Permission, "the preview's gateway cannot call its services: 403 Forbidden"),
		},
		"waiting-image": {reviewers, gatewayIs(ledger.Waiting, nil), imageless},
		"image-missing": {
			reviewers,
			gatewayIs(ledger.Failed, &ledger.Failure{Cause: fault.ImageMissing, Message: "MANIFEST_UNKNOWN"}),
			imageless,
		},
		"org-policy": {reviewers, gatewayIs(ledger.Failed, &ledger.Failure{
			Cause: fault.OrgPolicy, Message: "Constraint constraints/run.allowedIngress violated for attempting CreateService.",
		})},
	}
}
