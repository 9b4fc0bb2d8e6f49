package config

import (
	"testing"

	"github.com/previewbot/previewbot/internal/spec"
)

func TestBothFormsOfAServer(t *testing.T) {
	type S = spec.DatabaseServer
	for text, want := range map[string]S{
		"p:r:i":                              {Instance: "p:r:i", Connections: 20},
		"acme.dev:p:r:i":                     {Instance: "acme.dev:p:r:i", Connections: 20},
		"{instance: 'p:r:i'}":                {Instance: "p:r:i", Connections: 20},
		"{address: DB.Internal, user: a}":    {Address: "db.internal:5432", User: "a", Connections: 20},
		"{address: 'db:06432', user: a}":     {Address: "db:6432", User: "a", Connections: 20},
		"{address: '[fd00::1]', user: a}":    {Address: "[fd00::1]:5432", User: "a", Connections: 20},
		"{address: '[fd00::1]:64', user: a}": {Address: "[fd00::1]:64", User: "a", Connections: 20},
		"{instance: 'p:r:i', private_ip: yes, preview_address: 10.0.0.3, sslmode: require, " +
			"user: Admin, password_secret: 'pg:2', connections: '5', forks: true}": {
			Instance: "p:r:i", PrivateIP: true, PreviewAddress: "10.0.0.3:5432", SSLMode: "require",
			User: "Admin", PasswordSecret: "pg:2", Connections: 5, Forks: true,
		},
	} {
		wantEqual(t, text, targetUnder(t, "database: "+text).Rule.Database, &want)
	}
	wantEqual(t, "no server", targetUnder(t).Rule.Database, nil)
}

func TestParsePolicyRefusesBadServers(t *testing.T) {
	for setting, problem := range map[string]string{
		"database: db.internal:5432":                       "3:13 a Cloud SQL connection name",
		"database: postgres://a:hunter2@db/shop":           "3:13 a Cloud SQL connection name",
		"database: pg":                                     "3:13 a Cloud SQL connection name",
		"database:":                                        "3:3 either instance or address",
		"database: {instance: 'p:r:i', address: db}":       "3:3 either instance or address",
		"database: {address: db}":                          "3:3 needs user",
		"database: {password_secret: a, instance: p:r:i}":  "3:3 needs user",
		"database: {private_ip: on, address: db, user: a}": "3:26 private_ip is for an instance",
		"database: {address: 'db:0', user: a}":             "3:23 HOST or HOST:PORT",
		"database: {address: 'db:70000', user: a}":         "3:23 HOST or HOST:PORT",
		"database: {address: 'a:pw@db:5432', user: a}":     "3:23 no scheme, user or password",
		"database: {user: '', address: db}":                "3:20 ",
		"database: {connections: 0, instance: p:r:i}":      "3:27 1000",
		"database: {sslmode: allow, instance: p:r:i}":      "3:23 verify-full",
		"database_templates: '[a'":                         "3:23 a pattern such as shop-*",
	} {
		t.Run(setting, func(t *testing.T) {
			_, err := ParsePolicy("policy.yaml", []byte("rules:\n- repositories: a/*\n  "+setting))
			wantProblems(t, err, problem)
		})
	}
}

func TestRulesSignInToAServerInOneWay(t *testing.T) {
	const rules = `rules:
- {repositories: a/*, database: {address: db, user: admin}}
- {repositories: b/*}
- {repositories: c/*, database: "p:r:i"}
- {repositories: d/*, database: {address: "DB:5432", user: admin, connections: 5, forks: true}}
`
	wantEqual(t, "servers", mustParsePolicy(t, rules).DatabaseServers(), []spec.DatabaseServer{
		{Address: "db:5432", User: "admin", Connections: 20}, {Instance: "p:r:i", Connections: 20},
	})
	wantEqual(t, "servers of no policy", (*Policy)(nil).DatabaseServers(), nil)
	_, err := ParsePolicy("policy.yaml", []byte(rules+
		"- {repositories: e/*, database: {address: db, user: other}}\n"+
		"- {repositories: f/*, database: {address: db, user: admin}}\n"))
	wantProblems(t, err, "6:33 an earlier rule has this server")
}
