package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

type instruments struct {
	timeToReady, ownTime, passTime                 metric.Float64Histogram
	failures, repairs, webhooks, calls, documents  metric.Int64Counter
	previews, overdue, stuck, lastSweep, quotaLeft metric.Int64Gauge
}

func newInstruments(meter metric.Meter) (instruments, error) {
	var errs []error
	seconds := func(name, help string, bounds ...float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(scope+"."+name, metric.WithDescription(help), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(bounds...))
		errs = append(errs, err)
		return h
	}
	counter := func(name, help string) metric.Int64Counter {
		c, err := meter.Int64Counter(scope+"."+name, metric.WithDescription(help))
		errs = append(errs, err)
		return c
	}
	gauge := func(name, help string) metric.Int64Gauge {
		g, err := meter.Int64Gauge(scope+"."+name, metric.WithDescription(help))
		errs = append(errs, err)
		return g
	}
	quick := []float64{0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100}
	in := instruments{
		timeToReady: seconds("time_to_ready",
			"From a push or command until its commit was seen serving.", 5, 10, 20, 30, 60, 120, 300, 600, 1800),
		ownTime: seconds("own_time",
			"The part of the time to ready that went on passes and on waiting for them.", quick...),
		passTime:  seconds("pass_duration", "How long a pass held its lease.", quick...),
		failures:  counter("failures", "Attempts that failed, by cause."),
		repairs:   counter("sweep_repairs", "Pull requests that a sweep marked as due."),
		webhooks:  counter("webhooks", "Webhook deliveries, by the status of our answer."),
		calls:     counter("api_calls", "Calls to GitHub and Google, by API and status."),
		documents: counter("ledger_documents", "Ledger documents read, written and deleted, as Firestore bills them."),
		previews:  gauge("previews", "Previews by state, at this replica's last sweep."),
		overdue:   gauge("overdue_records", "Records over a minute past due, at this replica's last sweep."),
		stuck:     gauge("stuck_teardowns", "Teardowns that are stuck or were given up, at this replica's last sweep."),
		lastSweep: gauge("last_sweep_timestamp_seconds", "When this replica last finished a sweep."),
		quotaLeft: gauge("github_quota_left", "Calls left this hour, in GitHub's last reply to an installation."),
	}
	return in, errors.Join(errs...)
}
