package e2e

import (
	"net/http"
	"testing"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// checkProto compares a message with its text form. Empty text means no message.
func checkProto[M proto.Message](t *testing.T, what string, got M, text string) {
	t.Helper()
	want := got.ProtoReflect().Type().Zero().Interface()
	if text != "" {
		want = got.ProtoReflect().Type().New().Interface()
		if err := prototext.Unmarshal([]byte(text), want); err != nil {
			t.Fatal(err)
		}
	}
	checkEqual[proto.Message](t, what, got, want)
}

func TestProbesAreAddedChangedAndRemoved(t *testing.T) {
	const (
		serverStartup = `timeout_seconds: 240 period_seconds: 240 failure_threshold: 1 tcp_socket {port: 8080}`
		serverTiming  = `timeout_seconds: 1 period_seconds: 10 failure_threshold: 3 `
	)
	steps := []struct {
		settings          []string
		startup, liveness string
	}{
		{nil, serverStartup, ""},
		{
			[]string{
				"startup_probe: {http: {path: /ready, port: 9000, headers: {X-Probe: startup}}, initial_delay: 2s, timeout: " +
					"3s, period: 5s, failure_threshold: 4}",
				"liveness_probe: {http: {path: /alive}, period: 30s}",
			},
			`initial_delay_seconds: 2 timeout_seconds: 3 period_seconds: 5 failure_threshold: 4
			 http_get {path: "/ready" port: 9000 http_headers {name: "X-Probe" value: "startup"}}`,
			`timeout_seconds: 1 period_seconds: 30 failure_threshold: 3 http_get {path: "/alive" port: 8080}`,
		},
		{
			[]string{"startup_probe: {tcp: {port: 9001}}", "liveness_probe: {grpc: {}}"},
			serverTiming + `tcp_socket {port: 9001}`, serverTiming + `grpc {port: 8080}`,
		},
		{
			[]string{"startup_probe: {grpc: {service: shop.Orders, port: 9002}}"},
			serverTiming + `grpc {port: 9002 service: "shop.Orders"}`, "",
		},
		{nil, serverStartup, ""},
	}
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend(steps[0].settings...))
		for i, step := range steps {
			if i > 0 {
				h.push(pull, backend(step.settings...))
			}
			h.await(pull, "ready")
			checkProto(t, "the startup probe", h.container(backendID).GetStartupProbe(), step.startup)
			checkProto(t, "the liveness probe", h.container(backendID).GetLivenessProbe(), step.liveness)
			h.settle(pull)
			h.checkCalls(fakegoogle.UpdateService, i)
		}
	})
}

func TestProbeDecidesWhetherARealProcessServes(t *testing.T) {
	shop := func(settings ...string) sandbox.Change {
		change := backend(append(settings,
			"startup_probe: {http: {path: /ready}, period: 5s, timeout: 5s, failure_threshold: 1}")...)
		change.Images = sandbox.Images{"backend": {Command: []string{binary, "demo-container"}}}
		return change
	}
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, shop())
		checkContains(t, h.await(pull, "failed").Body, "startup probe")
		checkEqual(t, "a visit", h.visit(backendID), http.StatusNotFound)

		h.push(pull, shop(`env: {DATABASE: "orders_${pr}"}`))
		h.await(pull, "ready")
		_, page, err := sandbox.Visit(t.Context(), h.Google.URL(backendID))
		h.must(err)
		checkContains(t, page, "orders_69")
	})
}

func TestFullSpecIsCreatedUpdatedAndStripped(t *testing.T) {
	const (
		account   = "svc-api@" + sandbox.Project + ".iam.gserviceaccount.com"
		database  = sandbox.Project + ":" + sandbox.Region + ":acme-db"
		connector = "projects/" + sandbox.Project + "/locations/" + sandbox.Region + "/connectors/acme-svpc"
	)
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.Google.AddSecret("preview-db", "hunter2", account)
		h.policy("rules:\n  - {repositories: [acme/*], secrets: [preview-*], service_accounts: [svc-*], networks: " +
			"[acme-*]}\n")
		h.serve()
		pull := h.open(number, backend(
			"port: 5000", "command: [/app/server]", "args: [--verbose]", `env: {VERSION: 1.10, NAME: "app_${pr}"}`,
			"secrets: {DB_PASSWORD: preview-db}", "cpu: 2", "memory: 1Gi", "cpu_idle: false", "cpu_boost: true",
			"concurrency: 40", "timeout: 60s", "min_instances: 1", "max_instances: 3", "ingress: internal",
			"service_account: "+account, "vpc: {connector: acme-svpc, egress: all-traffic}", "cloud_sql: ['"+database+"']",
		))
		h.await(pull, "ready")
		revision, c := h.Google.Serving(backendID), h.container(backendID)
		checkEqual(t, "the port", c.GetPorts()[0].GetContainerPort(), 5000)
		checkEqual(t, "the command line", append(c.GetCommand(), c.GetArgs()...), []string{"/app/server", "--verbose"})
		checkEqual(t, "the env", env(c), map[string]string{
			"VERSION": "1.10", "NAME": "app_69", "DB_PASSWORD": "secret preview-db:latest",
		})
		checkProto(t, "the resources", c.GetResources(),
			`limits {key: "cpu" value: "2"} limits {key: "memory" value: "1Gi"} startup_cpu_boost: true`)
		checkEqual(t, "the concurrency", revision.GetMaxInstanceRequestConcurrency(), 40)
		checkEqual(t, "the timeout", revision.GetTimeout().AsDuration(), time.Minute)
		checkProto(t, "the scaling", revision.GetScaling(), `min_instance_count: 1 max_instance_count: 3`)
		checkEqual(t, "the ingress", h.Google.Service(backendID).GetIngress(),
			runpb.IngressTraffic_INGRESS_TRAFFIC_INTERNAL_ONLY)
		checkEqual(t, "the account", revision.GetServiceAccount(), account)
		checkProto(t, "the VPC", revision.GetVpcAccess(), `connector: "`+connector+`" egress: ALL_TRAFFIC`)
		checkEqual(t, "the databases", revision.GetVolumes()[0].GetCloudSqlInstance().GetInstances(), []string{database})
		h.checkSteady(pull)

		h.push(pull, backend("secrets: {DB_PASSWORD: 'preview-db:7'}", "max_instances: 1", "service_account: "+account,
			"vpc: {network: acme-net, subnet: acme-sub, egress: private-ranges-only}"))
		h.await(pull, "ready")
		revision = h.Google.Serving(backendID)
		checkEqual(t, "the env", env(h.container(backendID)), map[string]string{"DB_PASSWORD": "secret preview-db:7"})
		checkProto(t, "the scaling", revision.GetScaling(), `max_instance_count: 1`)
		checkProto(t, "the VPC", revision.GetVpcAccess(),
			`egress: PRIVATE_RANGES_ONLY network_interfaces {network: "acme-net" subnetwork: "acme-sub"}`)
		h.checkSteady(pull)

		h.push(pull, backend())
		h.await(pull, "ready")
		h.await(h.open(70, backend()), "ready")
		checkEqual(t, "a stripped service against a new one", h.settings(backendID), h.settings("backend-gh-70"))
		checkEqual(t, "the account", h.Google.Serving(backendID).GetServiceAccount(), sandbox.RuntimeAccount)
		h.checkCalls(fakegoogle.UpdateService, 2)
		h.checkNoConflicts()
	})
}

// settings returns a service without the fields that differ from one preview to another.
func (h *harness) settings(id string) *runpb.Service {
	service := h.Google.Service(id)
	template := service.GetTemplate()
	template.Labels, template.Annotations, template.Containers[0].Image = nil, nil, ""
	return &runpb.Service{Ingress: service.GetIngress(), Template: template}
}

func TestSeveralServices(t *testing.T) {
	const webID = "web-gh-69"
	both := func(outcome fakegoogle.Outcome) sandbox.Change {
		return sandbox.Change{
			Config: "services:\n" + entry("backend") + entry("web", `env: {API: "${services.backend.url}"}`),
			Images: sandbox.Images{"backend": {}, "web": {Outcome: outcome}},
		}
	}
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, both(fakegoogle.NeverListens))
		checkContains(t, h.await(pull, "failed").Body, "web", "failed to start and listen")

		h.push(pull, both(fakegoogle.Starts))
		checkContains(t, h.await(pull, "ready").Body, runURL(backendID), runURL(webID))
		checkEqual(t, "web's env", env(h.container(webID)), map[string]string{"API": runURL(backendID)})
		h.checkCalls(fakegoogle.CreateService, 2)

		h.push(pull, backend())
		h.await(pull, "ready")
		h.awaitServices(backendID)

		h.push(pull, both(fakegoogle.Starts))
		h.await(pull, "ready")
		pull.Close()
		h.await(pull, "removed")
		h.awaitServices()
	})
}
