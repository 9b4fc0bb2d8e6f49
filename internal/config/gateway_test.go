package config

import (
	"fmt"
	"testing"
)

var testGateway = GatewayTarget{Enabled: true, Origin: "https://gateway.test"}

func TestRenderGateway(t *testing.T) {
	const backend, web = " https://backend.test", " https://web.test"
	for name, test := range map[string]struct {
		backend, web, top, rule string
		public, noGateway       bool
		only                    []string
		// services has each one's access, whether it has a guard, and ${url}.
		services []string
		routes   []Route
		signIn   bool
	}{
		"not set up": {
			noGateway: true, services: []string{"private false" + backend, "private false" + web},
		},
		"a public repository": {public: true, services: []string{"public false" + backend, "public false" + web}},
		"a private repository": {
			top: "primary: web", services: []string{"reviewers false" + backend, "reviewers true" + web},
			routes: []Route{{Prefix: "/", Service: "web"}}, signIn: true,
		},
		"a rule against public previews in a public repository": {
			public: true, rule: "public: false", services: []string{"private false" + backend, "private false" + web},
		},
		"an internal primary": {
			backend:  "ingress: internal",
			services: []string{"private false" + backend, "reviewers true" + web},
			routes:   []Route{{Prefix: "/", Service: "web"}}, signIn: true,
		},
		"public routes": {
			public:   true,
			top:      "routes: {/: web, /api: backend}",
			services: []string{"public false" + web, "public true" + web},
			routes:   []Route{{Prefix: "/api", Service: "backend"}, {Prefix: "/", Service: "web"}},
		},
		"a route to a service that is left out": {
			top: "routes: {/: web, /api: backend}", backend: "fallback_url: https://staging.test/", only: []string{"web"},
			services: []string{"reviewers true" + web},
			routes:   []Route{{Prefix: "/api", Fallback: "https://staging.test"}, {Prefix: "/", Service: "web"}}, signIn: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			target := targetUnder(t, test.rule)
			target.Private, target.Only = !test.public, test.only
			if !test.noGateway {
				target.Gateway = testGateway
			}
			const service = "  %s:\n    image: caddy\n    args: ['${url}', '${services.web.url}']\n    %s\n"
			plan := mustRender(t, fmt.Sprintf("services:\n"+service+service+test.top, "backend", test.backend, "web", test.web),
				target)
			var services []string
			for _, s := range plan.Services {
				services = append(services, fmt.Sprintf("%s %t %s", s.Spec.Access, s.Guarded, s.Spec.Args[0]))
				wantEqual(t, "${services.web.url}", s.Spec.Args[1], "https://web.test")
			}
			wantEqual(t, "services", services, test.services)
			wantEqual(t, "routes", plan.Routes, test.routes)
			wantEqual(t, "sign-in", plan.SignIn, test.signIn)
		})
	}
}

func TestAskingForAGatewayThatIsNotSetUpIsAProblem(t *testing.T) {
	_, err := mustParse(t, serviceWith("access: reviewers")+"routes: {/: backend}").Render(targetUnder(t))
	wantProblems(t, err, "4:13 the operator has not set sign-in up", "5:9 the operator has not set sign-in up")
}

func TestParseRefusesWhatTheGatewayCannotServe(t *testing.T) {
	const route = "routes: {/: backend}"
	checkParse(t, [][]string{
		{serviceWith("access: reviewers", "ingress: internal"), "4:13 because visitors and routes"},
		{serviceWith("ingress: load-balancer") + route, "5:10 because visitors and routes"},
		{serviceWith("access: private") + route, "5:10 access: private, because"},
		{serviceWith("access: iap") + route, "5:10 access: iap, because"},
		{oneService + "routes: {/: bakend}", `4:10 "backend"?`},
		{oneService + "routes: {/_previewbot/a: backend}", "4:10 answers itself"},
		{oneService + "routes:\n" + " api: backend\n /a/: backend\n /a/../b: backend\n /a/*: backend\n /%5f: backend",
			"5:2 must be a path", "6:2 must be a path", "7:2 must be a path", "8:2 must be a path", "9:2 must be a path"},
	})
}
