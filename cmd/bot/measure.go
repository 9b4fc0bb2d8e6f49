package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/operator"
	"github.com/previewbot/previewbot/internal/telemetry"
)

// measure starts the telemetry, and the listener for Prometheus if one is set.
func (c *serveCmd) measure(ctx context.Context, log *slog.Logger) (_ *telemetry.Telemetry, stop func(), _ error) {
	options := telemetry.Options{Version: operator.VersionOf(version).Version, Instance: rand.Text(), Log: log}
	if endpoint := c.OTLPEndpoint; endpoint != nil && endpoint.String() != "" {
		if endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
			return nil, nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an address such as http://localhost:4318")
		}
		options.OTLP = strings.TrimRight(endpoint.String(), "/")
	}
	meter, err := telemetry.New(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	metrics := &http.Server{Handler: meter.Prometheus(), ReadHeaderTimeout: 10 * time.Second}
	if c.MetricsListen != "" {
		listener, err := net.Listen("tcp", c.MetricsListen)
		if err != nil {
			return nil, nil, fmt.Errorf("BOT_METRICS_LISTEN cannot be used: %w", err)
		}
		log.InfoContext(ctx, "serving metrics", slog.String("address", listener.Addr().String()))
		go func() { _ = metrics.Serve(listener) }()
	}
	return meter, func() {
		_ = metrics.Close()
		meter.Flush(ctx)
	}, nil
}
