package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestGuardPlacement(t *testing.T) {
	var crowded strings.Builder
	crowded.WriteString("sidecars:\n")
	for i := range maxSidecars {
		fmt.Fprintf(&crowded, "      s%d: {image: redis}\n", i)
	}
	const routes = "routes: {/: web, /api: backend}"
	for name, test := range map[string]struct {
		backend, web, top string
		gateway           GatewayTarget
		// want is the entry, the number of routes, and each service's guard.
		want string
	}{
		"the shortest prefix is the entry": {top: routes, want: "web 2 guard guard"},
		"the entry stays": {
			top: routes, gateway: GatewayTarget{Entry: "backend"}, want: "backend 2 guard guard",
		},
		"the entry stays when the primary service arrives": {
			gateway: GatewayTarget{Entry: "web"}, want: "web 1 guard guard",
		},
		"a public service is no entry to one for reviewers": {
			top: routes, web: "access: public", want: "backend 2 guard none",
		},
		"open paths need a guard even without a route": {web: "open_paths: [/hook]", want: "backend 1 guard guard"},
		"ten containers":                {backend: crowded.String(), want: " 0 no-room none"},
		"eight CPUs":                    {backend: "cpu: 8\n    memory: 8Gi", want: " 0 no-room none"},
		"a routed service without room": {top: routes, backend: crowded.String(), want: "web 1 no-room guard"},
		"a separate gateway is allowed and needed": {
			top: routes, backend: crowded.String(), gateway: GatewayTarget{AllowSeparate: true}, want: "_gateway 2 none none",
		},
		"a separate gateway is allowed and not needed": {
			gateway: GatewayTarget{AllowSeparate: true}, want: "backend 1 guard none",
		},
		"a separate gateway stays": {gateway: GatewayTarget{HasSeparate: true}, want: "_gateway 1 none none"},
		"deployed before sign-in":  {gateway: GatewayTarget{KeepPrivate: []string{"backend", "web"}}, want: " 0 none none"},
	} {
		t.Run(name, func(t *testing.T) {
			target := targetUnder(t)
			target.Private, target.NoPolicy, target.Gateway = true, true, test.gateway
			target.Gateway.Enabled = true
			const service = "  %s:\n    image: caddy\n    %s\n"
			file := fmt.Sprintf("services:\n"+service+service+test.top, "backend", test.backend, "web", test.web)
			plan := mustRender(t, file, target)
			got := fmt.Sprintf("%s %d", plan.Entry, len(plan.Routes))
			for _, s := range plan.Services {
				switch {
				case s.Guarded:
					got += " guard"
				case s.NoRoom:
					got += " no-room"
				default:
					got += " none"
				}
			}
			wantEqual(t, "placement", got, test.want)
		})
	}
}

func TestParseRefusesOpenPathsThatAreNotPlain(t *testing.T) {
	var cases [][]string
	for pattern, problem := range map[string]string{
		"hook": "must be a path", "/a/../b": "must be a path", "//a": "must be a path", "/a//": "must be a path",
		"/%2e": "must be a path", "/a?b": "must be a path", "//": "must be a path", "/a*": "whole segment",
		"/**/a": "whole segment", "/a/**/": "whole segment", "/_previewbot/**": "answers itself",
	} {
		cases = append(cases, []string{serviceWith("open_paths: ['" + pattern + "']"), "4:18 " + problem})
	}
	checkParse(t, cases)
}

func TestThePolicyBoundsOpenPaths(t *testing.T) {
	for _, test := range []struct {
		rule, pattern string
		allowed       bool
	}{
		{"", "/**", true},
		{"public: false", "/hook", false},
		{"open_paths: []", "/hook", false},
		{"open_paths: [/webhooks/**]", "/webhooks/*/in/", true},
		{"open_paths: [/webhooks/**]", "/webhooks-admin", false},
		{"open_paths: [/webhooks/*]", "/webhooks/**", false},
		{"open_paths: [/webhooks/stripe]", "/webhooks/*", false},
	} {
		target := targetUnder(t, test.rule)
		target.Private, target.Gateway = true, testGateway
		plan, err := mustParse(t, serviceWith("open_paths: ['"+test.pattern+"']")).Render(target)
		if !test.allowed {
			wantProblems(t, err, "4:17 the policy does not allow the open path")
		} else if err != nil {
			t.Errorf("%q refuses %s: %v", test.rule, test.pattern, err)
		} else {
			wantEqual(t, "open paths", plan.Services[0].OpenPaths, []spec.PathPattern{spec.PathPattern(test.pattern)})
		}
	}
}

func TestOpenPathsNeedAGuard(t *testing.T) {
	target := targetUnder(t)
	target.Private, target.Gateway = true, testGateway
	_, err := mustParse(t, serviceWith("open_paths: [/hook]", "access: iap")).Render(target)
	wantProblems(t, err, "4:17 needs access: reviewers")
	target.Gateway.HasSeparate = true
	_, err = mustParse(t, serviceWith("open_paths: [/hook]")).Render(target)
	wantProblems(t, err, "4:17 separate gateway")
}
