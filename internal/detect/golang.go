package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	goMain   = regexp.MustCompile(`(?m)^package main\b`)
	goPort   = regexp.MustCompile(`"(?:0\.0\.0\.0)?:(\d{2,5})"`)
	goServer = regexp.MustCompile(`net/http"|gin-gonic|labstack/echo|gofiber|go-chi|grpc"`)
	indirect = regexp.MustCompile(`(?m)^.*// indirect$`)
)

func readGo(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "go.mod"), dir: dir}
	if f.source == "" {
		return nil
	}
	files := repo.findUnder(dir, func(name string) bool {
		isEntry := !strings.Contains(name, "/") || strings.HasPrefix(name, "cmd/") || path.Base(name) == "main.go"
		return isEntry && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go")
	})
	programs := map[string]string{}
	var folders []string
	for _, name := range files[:min(len(files), 100)] {
		if text := repo.text(name); goMain.MatchString(text) && !strings.Contains(text, "go:build ignore") {
			if programs[path.Dir(name)] == "" {
				folders = append(folders, path.Dir(name))
			}
			programs[path.Dir(name)] += text
		}
	}
	if len(folders) == 0 {
		return nil
	}
	rank := func(folder string) int {
		if goServer.MatchString(programs[folder]) {
			return rankOfFolder(folder) - 10
		}
		return rankOfFolder(folder)
	}
	main := slices.MinFunc(folders, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	f.kind, f.mayBeTool = "a Go program", true
	if main != dir {
		f.buildArgs = map[string]string{"GOOGLE_BUILDABLE": literal("./" + relativeTo(dir, main))}
	}
	f.needsNoPort = strings.Contains(programs[main], `"PORT"`)
	if port := portNumber(submatch(goPort, programs[main])); !f.needsNoPort && !slices.Contains(otherPorts, port) {
		f.port = port
	}
	if !f.needsNoPort && f.port == 0 {
		settings := repo.first(dir, "config.yaml", "config.yml", "config/config.yaml", "config/config.yml")
		f.port = portNumber(submatch(serverPort, repo.code(settings)))
	}
	// A module often has drivers for several databases. Only a variable shows that it needs a server.
	f.addVariablesIn(programs[main])
	driver := engineIn(indirect.ReplaceAllString(repo.text(f.source), ""))
	isLocated := slices.ContainsFunc(f.samples, func(s sample) bool { return databaseSecret(s.name, "") != nil })
	if isLocated || driver == sqliteEngine {
		f.database = driver
	}
	return f
}
