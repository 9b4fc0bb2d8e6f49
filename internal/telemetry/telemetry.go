// Package telemetry measures the bot with OpenTelemetry: a trace for each
// webhook, pass and sweep, and metrics whose labels come from fixed sets. No
// repository, pull request or address is ever a label.
//
// It sets no global provider, so nothing is exported that is not made here.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope = "previewbot"
	// flushTimeout keeps a collector that is down from holding up a task or an exit.
	flushTimeout = time.Second
)

// Options say where measurements go.
type Options struct {
	// OTLP is a collector's base address for OTLP over HTTP, or empty. The
	// exporters read their other settings from OTEL_EXPORTER_OTLP_*.
	OTLP    string
	Version string
	// Instance distinguishes this process's counters from those of other replicas.
	Instance string
	Log      *slog.Logger
}

// Telemetry is safe for concurrent use.
type Telemetry struct {
	instruments
	tracer   trace.Tracer
	traces   *sdktrace.TracerProvider
	metrics  *sdkmetric.MeterProvider
	registry *prometheus.Registry
	log      *slog.Logger
}

// New makes no connection.
func New(ctx context.Context, options Options) (*Telemetry, error) {
	t := &Telemetry{registry: prometheus.NewRegistry(), log: options.Log}
	t.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := exporter.New(exporter.WithRegisterer(t.registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	about := resource.NewSchemaless(
		attribute.String("service.name", scope),
		attribute.String("service.version", options.Version),
		attribute.String("service.instance.id", options.Instance),
	)
	traces := []sdktrace.TracerProviderOption{sdktrace.WithResource(about)}
	metrics := []sdkmetric.Option{sdkmetric.WithResource(about), sdkmetric.WithReader(scraped)}
	if options.OTLP != "" {
		spans, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(options.OTLP+"/v1/traces"))
		if err != nil {
			return nil, err
		}
		points, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(options.OTLP+"/v1/metrics"))
		if err != nil {
			return nil, err
		}
		traces = append(traces, sdktrace.WithBatcher(spans))
		metrics = append(metrics, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(points)))
	}
	t.traces, t.metrics = sdktrace.NewTracerProvider(traces...), sdkmetric.NewMeterProvider(metrics...)
	t.tracer = t.traces.Tracer(scope)
	t.instruments, err = newInstruments(t.metrics.Meter(scope))
	return t, err
}

// Prometheus serves the metrics with no authentication. Do not serve it on the public port.
func (t *Telemetry) Prometheus() http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{}))
	return routes
}

// Flush exports what is buffered.
func (t *Telemetry) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := errors.Join(t.traces.ForceFlush(ctx), t.metrics.ForceFlush(ctx)); err != nil {
		t.log.WarnContext(ctx, "could not export telemetry", slog.Any("error", err))
	}
}

// Flushing exports before each request ends, for a process that has CPU only
// during requests.
func (t *Telemetry) Flushing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer t.Flush(r.Context())
		next.ServeHTTP(w, r)
	})
}
