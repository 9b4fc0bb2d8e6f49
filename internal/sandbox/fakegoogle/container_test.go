package fakegoogle_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// TestMain makes the test binary act as a container when it gets one of two special arguments.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "crash":
		fmt.Fprintln(os.Stderr, "out of luck")
		os.Exit(3)
	case "serve":
		rpcs, mux := grpc.NewServer(), http.NewServeMux()
		grpc_health_v1.RegisterHealthServer(rpcs, health.NewServer())
		mux.Handle("/grpc.health.v1.Health/", rpcs)
		mux.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, os.Getenv("K_SERVICE")) })
		server := http.Server{Addr: "127.0.0.1:" + os.Getenv("PORT"), Handler: mux, Protocols: new(http.Protocols)}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		panic(server.ListenAndServe())
	}
	m.Run()
}

func TestRealProbes(t *testing.T) {
	for _, test := range []struct{ mode, probe, failure string }{
		{"serve", `tcp_socket {}`, ""},
		{"serve", `http_get {path: "/ready"}`, ""},
		{"serve", `grpc {}`, ""},
		{"serve", `http_get {path: "/absent"}`, "startup probe"},
		{"serve", `grpc {service: "absent"}`, "startup probe"},
		{"serve", `tcp_socket {port: 9999}`, "listen on the port"},
		{"crash", `http_get {path: "/ready"}`, "listen on the port"},
	} {
		t.Run(test.mode+" "+test.probe, func(t *testing.T) {
			c := start(t)
			s := c.service("real", fakegoogle.Image{Command: []string{must(os.Executable())}})
			container := s.GetTemplate().GetContainers()[0]
			container.Args, container.StartupProbe = []string{test.mode}, new(runpb.Probe)
			probe := "timeout_seconds: 10 failure_threshold: 1 " + test.probe
			check(t, "the probe", prototext.Unmarshal([]byte(probe), container.GetStartupProbe()), nil)
			c.wait(must(c.create(s)))

			message := must(c.get()).GetTerminalCondition().GetMessage()
			_, page, _ := sandbox.Visit(t.Context(), c.URL("app")+"/ready")
			if !strings.Contains(message, test.failure) || (page == "app") != (test.failure == "") {
				t.Errorf("the service says %q and answers %q, want failure %q", message, page, test.failure)
			}
			logs := strings.Join(c.Logs("app"), "\n")
			if test.mode == "crash" && !strings.HasPrefix(logs, "out of luck\nContainer called exit(3).") {
				t.Errorf("the log is %q", logs)
			}
		})
	}
}

func TestLogsAreFilteredOrderedAndLate(t *testing.T) {
	c := start(t)
	c.wait(must(c.create(c.service("old", fakegoogle.Image{Logs: []string{"old"}}))))
	c.wait(must(c.update(c.service("new", fakegoogle.Image{Logs: []string{"first", "second", "third"}}))))
	tail := func() (lines []string) {
		filter := fmt.Sprintf(`resource.type="cloud_run_revision" resource.labels.revision_name=%q`,
			path.Base(c.Serving("app").GetName()))
		body := fmt.Sprintf(`{"resourceNames": ["projects/p"], "filter": %q, "orderBy": "timestamp desc", "pageSize": 2}`,
			filter)
		resp, err := http.Post("http://"+c.Host()+"/v2/entries:list", "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		var page struct {
			Entries []struct{ TextPayload string }
		}
		check(t, "decoding", json.NewDecoder(resp.Body).Decode(&page), nil)
		for _, entry := range page.Entries {
			lines = append(lines, entry.TextPayload)
		}
		return lines
	}
	check(t, "the tail", tail(), []string{"third", "second"})
	c.Switch(func(s *fakegoogle.Switches) { s.LogDelay = time.Hour })
	check(t, "the tail before it arrives", tail(), nil)
}
