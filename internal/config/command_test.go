package config

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func shell(line string) []string { return []string{"/bin/sh", "-c", line} }

func TestCommandLine(t *testing.T) {
	for line, want := range map[string][]string{
		"gunicorn app:app --bind 0.0.0.0:$PORT":  {"gunicorn", "app:app", "--bind", "0.0.0.0:5000"},
		`serve ${PORT} "$PORT" $(PORT) '$PORT'`:  {"serve", "5000", "5000", "5000", "$PORT"},
		" npm\t run  start\n":                    {"npm", "run", "start"},
		`nginx -g 'daemon off;' "" a"b c"d`:      {"nginx", "-g", "daemon off;", "", "ab cd"},
		"pnpm --filter @shop/web start --a=b":    {"pnpm", "--filter", "@shop/web", "start", "--a=b"},
		"serve --name ${branch} --self=${url}/a": {"serve", "--name", "Fix/#12", "--self=https://backend.test/a"},
		"/opt/a&b":                               {"/opt/a&b"},
		"./migrate && serve -p $PORT":            shell("./migrate && serve -p $PORT"),
		"serve $PORTAL":                          shell("serve $PORTAL"),
		"serve -p ${PORT:-80} ${DB} $${low}":     shell("serve -p ${PORT:-80} ${DB} ${low}"),
		"DEBUG=1 serve":                          shell("DEBUG=1 serve"),
		"exec serve":                             shell("exec serve"),
		"java -jar target/*.jar":                 shell("java -jar target/*.jar"),
		"migrate\nserve\n":                       shell("migrate\nserve"),
		`serve "$HOME"`:                          shell(`serve "$HOME"`),
		`serve 'open`:                            shell(`serve 'open`),
	} {
		text := serviceWith("port: 5000", "command: "+strconv.Quote(line))
		wantEqual(t, line, mustRender(t, text, targetUnder(t)).Services[0].Spec.Command, want)
	}
}

func TestSplitLineHasTheWordsThatAShellFinds(t *testing.T) {
	for _, words := range []string{
		`a  b`, `'a "b' "c 'd"`, `a''b "" ''`, `:$PORT/"${PORT}"x '$PORT' '\'`, `é %s a=b,c ^`,
	} {
		line := `printf '%s|' ` + words
		command := mustRender(t, serviceWith("command: "+strconv.Quote(line)), targetUnder(t)).Services[0].Spec.Command
		want, err := exec.Command("/bin/sh", "-c", "PORT=8080; "+line).Output()
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, line, strings.Join(command[2:], "|")+"|", string(want))
	}
}

func TestPortInAList(t *testing.T) {
	text := serviceWith(`command: [uvicorn, --port, $PORT]`,
		`args: [":$PORT,$PORT", "${PORT}", "a ${PORT}", $PORTAL, $$PORT, "$${PORT}", $(PORT), "serve -p $PORT"]`,
		"sidecars:", "  a: {image: a1, port: 1, args: $PORT}", "  b: {image: a1, args: $PORT}")
	s := mustRender(t, text, targetUnder(t)).Services[0].Spec
	wantEqual(t, "command", s.Command, []string{"uvicorn", "--port", "8080"})
	wantEqual(t, "args", s.Args,
		[]string{":8080,8080", "8080", "a 8080", "$PORTAL", "$$PORT", "${PORT}", "$(PORT)", "serve -p $PORT"})
	wantEqual(t, "sidecars' args", slices.Concat(s.Sidecars[0].Args, s.Sidecars[1].Args), []string{"1", "$PORT"})

	_, err := mustParse(t, serviceWith("sidecars: {a: {image: a1, command: serve $PORT}}")).Render(targetUnder(t))
	wantProblems(t, err, "4:40 $PORT has no value")
}

func TestEveryProcessReadsALineAlike(t *testing.T) {
	for line, want := range map[string][]string{
		"ping :$PORT":      {"ping", ":5000"},
		"a && b":           shell("a && b"),
		"a && ping :$PORT": shell("export PORT=5000; a && ping :$PORT"),
	} {
		command := "command: " + strconv.Quote(line)
		text := serviceWith("port: 5000", "workers: {w: {"+command+"}}") + "hooks: {migrate: {" + command + "}}"
		plan := mustRender(t, text, targetUnder(t))
		wantEqual(t, "worker", plan.Services[0].Spec.Sidecars[0].Command, want)
		wantEqual(t, "hook", plan.Hooks["migrate"].Job.Command, want)
		plan = mustRender(t, serviceWith("sidecars: {a: {image: a1, port: 5000, "+command+"}}"), targetUnder(t))
		wantEqual(t, "sidecar", plan.Services[0].Spec.Sidecars[0].Command, want)
	}
}

func TestBranchNameIsNotShellCode(t *testing.T) {
	target := targetUnder(t)
	target.Branch = "é/a';b\"$(c)`d`"
	command := mustRender(t, serviceWith("command: a && b ${branch}"), target).Services[0].Spec.Command
	wantEqual(t, "command", command, shell("a && b é/a--b---c--d-"))
}

func TestHostVariables(t *testing.T) {
	text := serviceWith(`env: {A: "${host}", B: "${services.web.host}"}`) + "  web: {image: caddy}"
	target := targetUnder(t)
	target.URLs["web"] = "http://web.localhost:8000/a"
	backend := mustRender(t, text, target).Services[0]
	wantEqual(t, "hosts", []string{backend.Spec.Env[0].Value, backend.Spec.Env[1].Value},
		[]string{"backend.test", "web.localhost"})
	wantEqual(t, "references", backend.Refers, []string{"web"})
}

func TestParseRefusesBadCommands(t *testing.T) {
	checkParse(t, [][]string{
		{serviceWith(`command: " "`), "4:14 has no value"},
		{serviceWith(`command: "a \0"`), "4:14 NUL"},
		{serviceWith("command: a ${SHA}"), "4:14 did you mean ${sha}"},
		{serviceWith("command: a ${b"), "4:14 never closed"},
		{serviceWith("command: a" + strings.Repeat(" b", 1000)), "4:14 limit of 1000 items"},
		{serviceWith("command: a | b", "args: c"), "5:11 would not reach a command"},
		{serviceWith("command: a | b") + "hooks: {seed: {args: c}}", "5:22 the service's command"},
		{serviceWith("command: a | b", "workers: {w: {args: c}}"), "5:25 the service's command"},
		{serviceWith(`env: {A: "${PORT}"}`), "4:14 only in command and args"},
		{serviceWith(`args: ["$PORT${nope}"]`), "4:12 unknown variable"},
		{serviceWith(`env: {A: "${services.api.host}"}`), "4:14 names no service"},
		{serviceWith("service_account: ${host}"), "4:22 cannot hold a URL variable"},
	})
}
