// Package fakegithub is a stateful stand-in for GitHub as one App sees it: the
// REST API on a loopback port, and signed webhooks. The methods of Repo, Pull
// and Installation are what people do on GitHub. Each changes the state, then
// delivers its webhook before it returns.
package fakegithub

import (
	"context"
	"crypto/rsa"
	"net/http"
	"sync"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// App is the registration of the one App that the server knows.
type App struct {
	ID            int64
	Slug          string
	Key           *rsa.PublicKey
	WebhookSecret string
}

// Switches choose among behaviours that GitHub has, or may have.
type Switches struct {
	// DropWebhooks records each delivery without sending it.
	DropWebhooks bool
	// MaxPageSize shortens every page of a listing, if it is not zero.
	MaxPageSize int
	// MaxTreeEntries truncates a recursive listing of a tree sooner, if it is not zero.
	MaxTreeEntries int
	// LockBlocksEdits refuses to edit comments on a locked pull request, as
	// well as to create them.
	LockBlocksEdits bool
	// FreshTokenRefusals is how many calls a new token gets 401 for.
	FreshTokenRefusals int
}

// Server is the stand-in. It is safe for concurrent use.
type Server struct {
	app    App
	tap    *wire.Tap
	http   *http.Server
	sender *http.Client

	mu            sync.Mutex
	switches      Switches
	lastID        int64
	accounts      map[string]int64
	installations []*Installation
	repos         []*Repo
	tokens        map[string]*token
	credentials   []string
	commentBodies []string
	webhookURL    string
	deliveries    []Delivery
	registration  registration
	signIns       signIns
	actionsKey    *rsa.PrivateKey
}

// Start serves the API on loopback until Close. Calls go through tap.
func Start(ctx context.Context, app App, tap *wire.Tap) (*Server, error) {
	s := &Server{
		app:      app,
		tap:      tap,
		sender:   &http.Client{Timeout: deliveryTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
		lastID:   4_000_000_000, // GitHub's ids do not fit 32 bits.
		accounts: map[string]int64{},
		tokens:   map[string]*token{},
	}
	var err error
	s.http, err = wire.Listen(ctx, s.routes())
	return s, err
}

// URL is the base of the API, without a trailing slash.
func (s *Server) URL() string { return "http://" + s.http.Addr }

// Close stops serving.
func (s *Server) Close() error { return s.http.Close() }

// Switch changes the switches.
func (s *Server) Switch(change func(*Switches)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.switches)
}

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}
