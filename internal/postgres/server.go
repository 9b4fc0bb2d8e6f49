package postgres

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// One process holds at most poolSize connections to the home database, one more for each of maxWrites,
	// and one for each of maxCopies. A drop that a preview holds up takes up to two more. Writes cannot fill the
	// pool, so a read never waits for a write.
	poolSize, maxWrites, maxCopies = 5, 3, 6

	connectTimeout = 5 * time.Second
	readTimeout    = 5 * time.Second
	writeTimeout   = time.Minute
	// pause is how long calls fail at once after the server did not answer.
	pause = 5 * time.Second
)

// server is the state that one process keeps about one server.
type server struct {
	spec.DatabaseServer
	options Options
	// writeSlots and copySlots hold one value for each write and each copy in progress.
	writeSlots, copySlots chan struct{}

	mu     sync.Mutex
	pool   *pgxpool.Pool
	signIn *login
	down   *fault.Error
	copies map[string]*copying
}

// login is a user with its password. A user with iam signs in with the caller's Google credentials.
type login struct {
	user, password string
	iam            bool
}

func newServer(described spec.DatabaseServer, options Options) *server {
	return &server{
		DatabaseServer: described, options: options, copies: map[string]*copying{},
		writeSlots: make(chan struct{}, maxWrites), copySlots: make(chan struct{}, maxCopies),
	}
}

func (s *server) close() {
	s.mu.Lock()
	pool := s.pool
	s.pool = nil
	s.mu.Unlock()
	if pool != nil {
		pool.Close()
	}
}

// admin returns the administrator's login, which is kept until the server rejects it.
func (s *server) admin(ctx context.Context) (_ login, err error) {
	s.mu.Lock()
	known := s.signIn
	s.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	admin := login{user: s.User, iam: s.User == ""}
	switch {
	case s.Instance != "" && s.options.Instances == nil, s.Instance == "" && admin.iam:
		return login{}, refused("the database server %s needs an address and a user here", s.ID())
	case admin.iam:
		if admin.user, err = s.options.Instances.User(ctx); err != nil {
			return login{}, err
		}
	case s.PasswordSecret != "":
		if admin.password, err = s.options.Password(ctx, s.PasswordSecret); err != nil {
			return login{}, s.unreadablePassword(err)
		}
		admin.password = strings.TrimRight(strings.TrimPrefix(admin.password, "\uFEFF"), "\r\n")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signIn = &admin
	return admin, nil
}

// unreadablePassword is never NotFound, which a caller would take to mean that a database is gone.
func (s *server) unreadablePassword(err error) error {
	const format = "the bot cannot read the password_secret of the database server %s: %v"
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.Refused) {
		return refused(format, s.ID(), err)
	}
	return failure(fault.Throttled, fault.Unavailable, format, s.ID(), err)
}

// config returns the settings of the administrator's session in a database.
func (s *server) config(admin login, database string) (*pgx.ConnConfig, error) {
	host, sslMode := s.Address, cmp.Or(s.SSLMode, "prefer")
	if s.Instance != "" {
		host, sslMode = "127.0.0.1", "disable" // The connector ignores the host, and brings its own TLS.
	}
	address := url.URL{Scheme: "postgresql", User: url.User(admin.user), Host: host, RawQuery: "sslmode=" + sslMode}
	config, err := pgx.ParseConfig(address.String())
	if err != nil {
		return nil, refused("the settings of the database server %s are wrong: %v", s.ID(), err)
	}
	config.Database, config.Password, config.ConnectTimeout = database, admin.password, connectTimeout
	if s.Instance != "" {
		config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dial(ctx, admin) }
	}
	config.RuntimeParams = map[string]string{
		"application_name": "previewbot", "client_encoding": "UTF8", "standard_conforming_strings": "on",
		// No name in a statement can mean a function or an operator that a preview made.
		"search_path":  "pg_catalog, pg_temp",
		"lock_timeout": "1s", "statement_timeout": "0", "jit": "off",
		// The server ends the session of a machine that vanished, which frees the session's locks.
		"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "3",
	}
	return config, nil
}

func (s *server) dial(ctx context.Context, as login) (net.Conn, error) {
	described := s.DatabaseServer
	if !as.iam {
		described.User = as.user
	}
	return s.options.Instances.Dial(ctx, described)
}

// connect opens a session outside the pool, with some settings replaced.
func (s *server) connect(ctx context.Context, database string, settings map[string]string) (*pgx.Conn, error) {
	admin, err := s.admin(ctx)
	if err != nil {
		return nil, err
	}
	config, err := s.config(admin, database)
	if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, settings)
	return pgx.ConnectConfig(ctx, config)
}

// inside runs do in a session of its own in a database.
func (s *server) inside(ctx context.Context, database string, do func(*pgx.Conn) error) error {
	conn, err := s.connect(ctx, database, nil)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return do(conn)
}

// openPool returns the pool, and first makes the home database if that is missing.
func (s *server) openPool(ctx context.Context) (*pgxpool.Pool, error) {
	s.mu.Lock()
	pool := s.pool
	s.mu.Unlock()
	if pool != nil {
		return pool, nil
	}
	admin, err := s.admin(ctx)
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig("sslmode=disable")
	if err != nil {
		return nil, err
	}
	if config.ConnConfig, err = s.config(admin, namesOf(admin.user).home); err != nil {
		return nil, err
	}
	config.MaxConns, config.MaxConnIdleTime, config.PingTimeout = poolSize, time.Minute, time.Second
	if err := s.ensureHome(ctx, namesOf(admin.user)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pool == nil {
		s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	}
	return s.pool, err
}

// acquire returns a session in the home database.
func (s *server) acquire(ctx context.Context) (conn *pgxpool.Conn, _ error) {
	if err := s.checkDown(); err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	pool, err := s.openPool(bounded)
	if err == nil {
		conn, err = pool.Acquire(bounded)
	}
	if err == nil {
		s.mu.Lock()
		s.down = nil
		s.mu.Unlock()
	}
	return conn, s.noteFailure(ctx, err)
}

// checkDown fails during a pause. After the pause it lets one caller through, so that a server that hangs
// holds up one pass at a time.
func (s *server) checkDown() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.down == nil:
	case time.Now().Before(s.down.RetryAt):
		return s.down
	default:
		s.pauseAfter(*s.down)
	}
	return nil
}

// pauseAfter needs s.mu.
func (s *server) pauseAfter(down fault.Error) {
	down.RetryAt = time.Now().Add(pause)
	s.down = &down
}

// noteFailure classifies the error of a call that wrote nothing, and prepares the next call for it.
func (s *server) noteFailure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if hasCode(err, classSignIn, codeNoDatabase) {
		// The password has changed, or someone has dropped the home database.
		if s.pool != nil {
			go s.pool.Close()
		}
		s.pool, s.signIn = nil, nil
	}
	classified := fault.Of(s.classify(err, fault.Throttled))
	if classified.Cause != fault.DatabaseDown {
		s.down = nil
		return classified
	}
	s.pauseAfter(*classified)
	return s.down
}

// read runs queries in the home database.
func (s *server) read(ctx context.Context, do func(context.Context, *pgx.Conn) error) error {
	conn, err := s.acquire(ctx)
	if conn == nil {
		return err
	}
	defer conn.Release()
	bounded, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.noteFailure(ctx, do(bounded, conn.Conn()))
}

// write runs do in the home database, and holds the lock on a name meanwhile.
func (s *server) write(ctx context.Context, name string, do func(context.Context, *pgx.Conn) error) error {
	select {
	case s.writeSlots <- struct{}{}:
		defer func() { <-s.writeSlots }()
	case <-time.After(connectTimeout):
		return failure(fault.Throttled, fault.Unavailable, "the database server %s is busy with other previews", s.ID())
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := s.acquire(ctx)
	if conn == nil {
		return err
	}
	defer conn.Release()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err = lock(ctx, conn.Conn(), name); err == nil {
		err = do(ctx, conn.Conn())
	}
	if run(ctx, conn.Conn(), "SELECT pg_advisory_unlock_all()") != nil {
		conn.Conn().Close(ctx)
	}
	return s.classify(err, fault.Transient)
}
