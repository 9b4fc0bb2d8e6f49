package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// minFetchInterval is the shortest time between two fetches of a document. Any visitor can cause a fetch.
	minFetchInterval = time.Second
	maxDocumentBytes = 1 << 20
)

// keyCache holds one issuer's discovery document and JWKS. It adds what go-oidc lacks: an expiry for keys, and a limit
// on how often tokens with unknown keys cause a fetch.
type keyCache struct {
	upstream *http.Client
	now      func() time.Time

	mu        sync.Mutex
	documents map[string]document // by URL
}

type document struct {
	// body is from the last fetch that succeeded, which ended at fetched.
	body    json.RawMessage
	fetched time.Time
	// err is the result of the last fetch, which ended at tried.
	err   error
	tried time.Time
}

func newKeyCache(upstream *http.Client, now func() time.Time) *keyCache {
	return &keyCache{upstream: upstream, now: now, documents: map[string]document{}}
}

// client returns an HTTP client that answers from the cache while a document is younger than maxAge.
func (c *keyCache) client(maxAge time.Duration) *http.Client {
	return &http.Client{Transport: cachedTransport{cache: c, maxAge: maxAge}}
}

type cachedTransport struct {
	cache  *keyCache
	maxAge time.Duration
}

func (t cachedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := t.cache.get(r.Context(), r.URL.String(), t.maxAge)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func (c *keyCache) get(ctx context.Context, address string, maxAge time.Duration) (json.RawMessage, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.documents[address]
	if c.now().Sub(cached.fetched) < maxAge {
		return cached.body, nil
	}
	if c.now().Sub(cached.tried) >= minFetchInterval {
		// Other visitors get this result too, so one visitor who leaves must not cancel the fetch.
		body, err := c.fetch(context.WithoutCancel(ctx), address)
		cached.tried, cached.err = c.now(), err
		if err == nil {
			cached.body, cached.fetched = body, cached.tried
		}
		c.documents[address] = cached
	}
	return cached.body, cached.err
}

func (c *keyCache) fetch(ctx context.Context, address string) (body json.RawMessage, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.upstream.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the issuer answered %d", response.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(&body)
	return body, err
}
