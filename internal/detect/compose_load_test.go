package detect

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
)

func TestComposeErrorsNameTheCause(t *testing.T) {
	const others = "\n== ../outside.yaml\nservices: {base: {image: caddy}}\n== .env\nservices: {base: {image: caddy}}" +
		"\n== .env.example\nWORDS="
	aliases, many := "x-0: &a0 [a, a]\n", "services:\n"
	for i := range 200 {
		many += fmt.Sprintf("  s%d: {image: caddy}\n", i)
	}
	for i := range 14 {
		aliases += fmt.Sprintf("x-%d: &a%d [*a%d, *a%d, *a%d]\n", i+1, i+1, i, i, i)
	}
	for text, want := range map[string]string{
		"":                               "is a mapping with the key services",
		"services: [":                    "compose.yaml: ",
		"services: {}":                   "has no services",
		"services: [web]":                "services must be a mapping",
		"services: {web: 3}":             "web",
		"services: {web: {ports: [80]}}": `service "web" has neither image nor build`,
		"services: {db: {image: redis}}": "no service that can be deployed",
		"services: {web: {image: caddy, ports: [http]}}":                     "http",
		"services: {web: {image: caddy, command: 'hunter ${'}}":              "services: web: command: a variable is not",
		"include: [../outside.yaml]":                                         "../outside.yaml is not in the repository",
		"include: [.env]":                                                    "so it is not read",
		"include: [absent.yaml]":                                             "absent.yaml",
		"include: [compose.yaml]":                                            "includes itself",
		"services: {web: {extends: {file: ../outside.yaml, service: base}}}": "is not in the repository",
		"services: {web: {extends: api}, api: {extends: web}}":               "extends itself",
		"services: {web: {extends: api}}":                                    `no service called "api"`,
		"x: &a [*a]":                                                         "compose.yaml: ",
		"x: " + strings.Repeat("[", 40) + strings.Repeat("]", 40):            "limit of 32 levels",
		"x: " + strings.Repeat("$WORDS ", 5000):                              "limit of 4 MiB",
		"#" + strings.Repeat("x", maxFileSize):                               "limit of 1 MiB",
		aliases:                                                              "limit of 100000 values",
		many:                                                                 "limit of 100 services",
	} {
		repo := composeRepository(t, "== compose.yaml\n"+text+others+strings.Repeat("word ", 300))
		_, err := readCompose(repo, "compose.yaml", ComposeOptions{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.70q: got %v, want %q", text, err, want)
		}
	}
}

func TestComposeReadsNothingPrivateAndLogsNothing(t *testing.T) {
	t.Setenv("GREETING", "from-the-process")
	var log bytes.Buffer
	defer logrus.SetOutput(logrus.StandardLogger().Out)
	logrus.SetOutput(&log)
	repo := composeRepository(t, `== compose.yaml
version: "3"
services:
  web:
    image: caddy
    ports: ["${OUTER}:80"]
    env_file: [.env, ../outside.txt]
    label_file: ../absent.txt
    depends_on: {web: {condition: service_started, required: "yes"}}
    environment: [GREETING, "TITLE=${GREETING:-plain}", "MOTTO=${GREETING:?set it}"]
    volumes: ["../outside.txt:/etc/a", ".env:/etc/b"]
== .env
GREETING=from-the-file
== ../outside.txt
OUTSIDE=yes`)
	proposal, err := readCompose(repo, "compose.yaml", ComposeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	want := Container{Image: "caddy", Port: 80, Process: Process{Env: map[string]string{"TITLE": "plain"}}}
	if diff := cmp.Diff(want, proposal.Config.Services["web"].Container); diff != "" {
		t.Error(diff)
	}
	if notes := fmt.Sprint(proposal.Notes); !strings.Contains(notes, "for GREETING, MOTTO.") {
		t.Errorf("the unset variables are not named: %s", notes)
	}
	if log.Len() > 0 || logrus.StandardLogger().Out != &log {
		t.Errorf("the global logger was used or changed: %s", &log)
	}
}

func TestComposeReadsFilesAsSavedOnWindows(t *testing.T) {
	const file = "services:\n  web:\n    image: caddy\n    ports: ['80:${INNER}']\n"
	saved := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	repo := composeRepository(t, "== compose.yaml\n"+saved(file)+"\n== .env.example\n"+saved("INNER=2015\n"))
	proposal, err := readCompose(repo, "compose.yaml", ComposeOptions{})
	if err != nil || proposal.Config.Services["web"].Port != 2015 {
		t.Errorf("got %+v, %v", proposal, err)
	}
}

// A value of the wrong type or shape gives an error or a valid config, in any key that the reader uses.
func TestComposeSurvivesOddValues(t *testing.T) {
	values := []string{"3", "''", "[]", "[3]", "[null]", "{}", "{a: {b: c}}", "[{a: b}]", "$UNSET", "[$UNSET]", "['=']"}
	for _, key := range composeKeys {
		for _, value := range values {
			text := fmt.Sprintf("services:\n  web: {<<: {image: caddy, ports: [80]}, %s: %s}", key, value)
			proposal, err := readCompose(composeRepository(t, "== compose.yaml\n"+text), "compose.yaml", ComposeOptions{})
			if err == nil && hasUnset(renderCompose(t, proposal)) {
				t.Errorf("%s: a mark reached the config", text)
			}
		}
	}
}
