package webhook_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/ledger/sqlite"
	"github.com/previewbot/previewbot/internal/webhook"
)

const secret, oldSecret = "fake-secret", "fake-old-secret"

// receiver is a handler on a real ledger, and its queue.
type receiver struct {
	t       *testing.T
	handler http.Handler
	backend ledger.Backend
	ledger  *ledger.Ledger
	woken   int
}

func newReceiver(t *testing.T) *receiver {
	backend, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "ledger.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = backend.Close() })
	r := &receiver{t: t, backend: backend, ledger: ledger.New(ledger.TablesOn(backend), time.Now)}
	r.handler, err = webhook.NewHandler(webhook.Options{
		Secrets: []string{
			secret,
			oldSecret,
		},
		App:    7,
		Owners: []string{"other", "Acme"},
		Ledger: r.ledger,
		Queue:  r,
		Log:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *receiver) Wake(ctx context.Context, key ledger.Key) {
	if record, err := r.ledger.Get(ctx, key); err != nil || !record.Woken() {
		r.t.Errorf("the queue was woken before the ledger had the event: %v", err)
	}
	r.woken++
}

func (r *receiver) WakeSweep(context.Context) { r.t.Error("a sweep was requested") }

func (r *receiver) serve(request *http.Request) int {
	response := httptest.NewRecorder()
	r.handler.ServeHTTP(response, request)
	return response.Code
}

func sign(algorithm func() hash.Hash, secret, body string) string {
	mac := hmac.New(algorithm, []byte(secret))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

// post returns a signed delivery, with pairs of header and value set on top.
func post(body string, headers ...string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "/webhook", strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-GitHub-Event", "pull_request")
	request.Header.Set("X-Hub-Signature-256", "sha256="+sign(sha256.New, secret, body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return request
}

func TestDeliveries(t *testing.T) {
	const signature, form = "X-Hub-Signature-256", "application/x-www-form-urlencoded; charset=utf-8"
	body := payload()
	legacy, largest := "sha1="+sign(sha1.New, secret, body), body+strings.Repeat(" ", 25<<20-len(body))
	chunked := post(largest + " ")
	chunked.ContentLength = -1
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	for name, test := range map[string]struct {
		request        *http.Request
		status, stored int
	}{
		"signed":              {post(body), 202, 1},
		"previous secret":     {post(body, signature, "sha256="+sign(sha256.New, oldSecret, body)), 202, 1},
		"unsigned":            {post(body, signature, ""), 401, 0},
		"SHA-1 only":          {post(body, signature, "", "X-Hub-Signature", legacy), 401, 0},
		"SHA-1 as SHA-256":    {post(body, signature, legacy), 401, 0},
		"empty signature":     {post(body, signature, "sha256="), 401, 0},
		"empty secret":        {post(body, signature, "sha256="+sign(sha256.New, "", body)), 401, 0},
		"another body's":      {post(body, signature, "sha256="+sign(sha256.New, secret, body+" ")), 401, 0},
		"unsigned ping":       {post("{}", signature, "", "X-GitHub-Event", "ping"), 401, 0},
		"25 MB":               {post(largest), 202, 1},
		"over 25 MB":          {post(largest + " "), 413, 0},
		"over 25 MB, chunked": {chunked, 413, 0},
		"form":                {post("payload="+url.QueryEscape(body), "Content-Type", form), 202, 1},
		"form, no payload":    {post("other=1", "Content-Type", form), 400, 0},
		"not JSON":            {post("Hello"), 400, 0},
		"ping":                {post("{}", "X-GitHub-Event", "ping"), 202, 0},
		"unknown event":       {post(`{"action": [], "repository": 1}`, "X-GitHub-Event", "novelty"), 202, 0},
		"unknown action":      {post(payload("opened", "stacked")), 202, 0},
		"no installation":     {post(payload(`"installation": {"id": 5},`, "")), 202, 0},
		"owner in capitals":   {post(payload("acme/", "ACME/")), 202, 1},
		"a longer owner":      {post(payload("acme/", "acme-inc/")), 202, 0},
		"owner as repository": {post(payload("acme/shop", "stranger/acme")), 202, 0},
		"GitHub hung up":      {post(body).WithContext(gone), 202, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReceiver(t)
			status := r.serve(test.request)
			records, err := r.ledger.List(t.Context())
			if err != nil || status != test.status || len(records) != test.stored || r.woken != test.stored {
				t.Fatalf(
					"status %d, %d stored, %d woken, %v; want %d and %d",
					status,
					len(records),
					r.woken,
					err,
					test.status,
					test.stored,
				)
			}
			if test.stored == 1 && (records[0].Key != key || records[0].Inbox.Announced.Head != head) {
				t.Errorf("stored %+v", records[0])
			}
		})
	}
}

func TestAnEventThatIsNotStoredIsNotAcknowledged(t *testing.T) {
	r := newReceiver(t)
	_ = r.backend.Close()
	if status := r.serve(post(payload())); status != http.StatusServiceUnavailable || r.woken != 0 {
		t.Errorf("status %d with %d woken, want 503 and none", status, r.woken)
	}
}

func TestNoHandlerWithoutASecret(t *testing.T) {
	for _, secrets := range [][]string{nil, {""}, {secret, ""}} {
		if _, err := webhook.NewHandler(webhook.Options{Secrets: secrets}); err == nil {
			t.Errorf("secrets %q were accepted", secrets)
		}
	}
}
