package driver

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/report"
)

const (
	passPath  = "/tasks/pass"
	sweepPath = "/tasks/sweep"
	probePath = "/tasks/probe"

	maxTaskBytes = 1 << 10
)

// Register adds the routes that tasks arrive at. None answers 429 or 503, which
// make Cloud Tasks slow the whole queue.
func (q *Queue) Register(routes *http.ServeMux) {
	for _, path := range []string{passPath, sweepPath, probePath} {
		routes.HandleFunc("POST "+path, q.serve)
	}
}

func (q *Queue) serve(w http.ResponseWriter, r *http.Request) {
	ctx, path := r.Context(), r.URL.Path
	t, malformed := readTask(w, r)
	if err := q.authenticate(r); err != nil {
		// The validator's errors can quote the token.
		why := report.Cut(report.Mask(err.Error()), 300)
		q.Log.WarnContext(ctx, "task refused", slog.String("path", path), slog.String("error", why))
		if path == probePath && malformed == nil && q.refusedProbes.Allow() {
			_ = q.noteProbe(r, ledger.Probe{Nonce: t.Nonce, Arrived: true, Refusal: why}) // It logs its own failure.
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "this route takes only the queue's token; the bot's log says what was wrong", http.StatusUnauthorized)
		return
	}
	if malformed != nil {
		q.Log.WarnContext(ctx, "task refused", slog.String("path", path), slog.Any("error", malformed))
		http.Error(w, malformed.Error(), http.StatusBadRequest)
		return
	}
	if q.perform(r, t) != nil {
		http.Error(w, "the task did not finish; the bot's log says why", http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (q *Queue) authenticate(r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errors.New("the request has no bearer token")
	}
	return q.tasks.Verify(r.Context(), token)
}

func readTask(w http.ResponseWriter, r *http.Request) (t task, _ error) {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxTaskBytes)).Decode(&t)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return t, errors.New("the body is not a task: a JSON object of at most 1 KiB")
	case r.URL.Path == passPath && (t.Key.Repo <= 0 || t.Key.Number < 0):
		return t, errors.New("the body has no pull request's key")
	case r.URL.Path == probePath && t.Nonce == "":
		return t, errors.New("the body has no nonce")
	}
	return t, nil
}

func (q *Queue) perform(r *http.Request, t task) (err error) {
	ctx := r.Context()
	if !t.Due.IsZero() {
		sleep(ctx, min(time.Until(t.Due), clockSkew))
	}
	switch r.URL.Path {
	case passPath:
		retries, _ := strconv.Atoi(r.Header.Get("X-CloudTasks-TaskRetryCount"))
		if err = q.runPass(ctx, t.Key, retries > 0); err != nil && ctx.Err() == nil {
			q.Log.ErrorContext(ctx, "pass failed", slog.String("record", t.Key.String()), slog.Any("error", err))
		}
	case sweepPath:
		if err = q.runSweep(ctx); err != nil && ctx.Err() == nil {
			q.Log.ErrorContext(ctx, "sweep failed", slog.Any("error", err))
		}
	default:
		err = q.noteProbe(r, ledger.Probe{Nonce: t.Nonce, Arrived: true})
	}
	return err
}

func (q *Queue) noteProbe(r *http.Request, probe ledger.Probe) error {
	err := q.Manager.Ledger.NoteProbe(r.Context(), probe)
	if err != nil {
		q.Log.ErrorContext(r.Context(), "probe failed", slog.Any("error", err))
	}
	return err
}
