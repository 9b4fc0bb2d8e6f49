package e2e

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

type logLine struct {
	Message, Address, Delivery string
	Trace                      string `json:"logging.googleapis.com/trace"`
}

// logged returns the first line of the bots' log with a message.
func (h *harness) logged(message string) (found logLine) {
	h.t.Helper()
	h.until("the bot logs "+message, func() bool {
		log, err := os.ReadFile(h.logPath)
		h.must(err)
		for text := range bytes.Lines(log) {
			if found = (logLine{}); json.Unmarshal(text, &found) == nil && found.Message == message {
				return true
			}
		}
		return false
	})
	return found
}

// scrape returns each sample by its name and labels.
func (h *harness) scrape(address string) map[string]float64 {
	h.t.Helper()
	_, text, err := sandbox.Visit(h.t.Context(), "http://"+address+"/metrics")
	h.must(err)
	samples := map[string]float64{}
	for line := range strings.Lines(text) {
		if i := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "previewbot_") {
			samples[line[:i]], err = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			h.must(err)
		}
	}
	return samples
}

func TestTelemetryTellsTheStory(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	spans, points := map[string]*tracepb.Span{}, 0
	otlp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		var request collector.ExportTraceServiceRequest
		if r.URL.Path == "/v1/metrics" {
			points += bytes.Count(body, []byte("previewbot.time_to_ready"))
		} else if err := proto.Unmarshal(body, &request); err != nil {
			t.Error(err)
		}
		for _, resource := range request.GetResourceSpans() {
			for _, span := range resource.GetScopeSpans()[0].GetSpans() {
				if len(span.GetParentSpanId()) == 0 {
					spans[hex.EncodeToString(span.GetTraceId())] = span
				}
			}
		}
	}))
	defer otlp.Close()

	h := onSQLite(t)
	bot := h.serve("BOT_METRICS_LISTEN=127.0.0.1:0", "OTEL_EXPORTER_OTLP_ENDPOINT="+otlp.URL)
	address := h.logged("serving metrics").Address
	h.logged("sweep finished")
	pull := h.open(69, backendThat(fakegoogle.FailsProbe))
	h.await(pull, "failed")
	h.push(pull, backend())
	h.await(pull, "ready")
	pull.Close()
	h.await(pull, "removed")

	got := h.scrape(address)
	for sample, want := range map[string]float64{
		`previewbot_failures_total{cause="startup-probe"}`:                      1,
		`previewbot_time_to_ready_seconds_count`:                                1,
		`previewbot_own_time_seconds_count`:                                     1,
		`previewbot_webhooks_total{status="202"}`:                               3,
		`previewbot_api_calls_total{api="run",method="PATCH",status="200"}`:     1,
		`previewbot_api_calls_total{api="run",method="DELETE",status="200"}`:    1,
		`previewbot_api_calls_total{api="registry",method="HEAD",status="200"}`: 2,
		`previewbot_sweep_repairs_total`:                                        0,
		`previewbot_overdue_records`:                                            0,
		`previewbot_stuck_teardowns`:                                            0,
	} {
		if value, found := got[sample]; !found || value != want {
			t.Errorf("%s = %v (found: %t), want %v", sample, value, found, want)
		}
	}
	own, whole := got["previewbot_own_time_seconds_sum"], got["previewbot_time_to_ready_seconds_sum"]
	if own <= 0 || own > whole {
		t.Errorf("the bot's own share is %v s of %v s", own, whole)
	}
	for sample := range got {
		if strings.Contains(sample, "acme") || strings.Contains(sample, "gh-69") {
			t.Errorf("%s has an unbounded label", sample)
		}
	}
	status, text, err := sandbox.Visit(t.Context(), bot.URL+"/metrics")
	if err != nil || strings.Contains(text, "previewbot_") {
		t.Errorf("the public port answers /metrics with %d, %v:\n%s", status, err, text)
	}

	h.must(bot.Signal(os.Interrupt))
	checkEqual(t, "the exit code", bot.Wait(), 0)
	mu.Lock()
	defer mu.Unlock()
	hook, write := h.logged("webhook received"), h.logged("service written")
	pass := spans[write.Trace]
	if pass.GetName() != "pass" || spans[hook.Trace].GetName() != "webhook" || len(pass.GetLinks()) != 1 {
		t.Fatalf("the logs lead to the spans %v and %v", spans[hook.Trace], pass)
	}
	checkEqual(t, "the trace that the pass links to", hex.EncodeToString(pass.GetLinks()[0].GetTraceId()), hook.Trace)
	checkEqual(t, "the delivery in the pass's log", write.Delivery, hook.Delivery)
	if points == 0 {
		t.Error("no metric was exported by OTLP")
	}
}
