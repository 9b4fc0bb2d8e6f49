package try

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/previewbot/previewbot/internal/postgres"
	"github.com/previewbot/previewbot/internal/sandbox/engine"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	// databaseHost is the name by which containers reach a server on this machine.
	databaseHost = "postgres.previewbot.internal"
	// adminSecret holds the administrator's password in the sandbox. No preview may read it.
	adminSecret = "previewbot-try-postgres"

	postgresPort     = 5432
	postgresTimeout  = 2 * time.Minute
	postgresLogLines = 20
)

// databaseServer is the PostgreSQL server of one run.
type databaseServer struct {
	spec.DatabaseServer
	password string
	client   *postgres.Servers
	// container is nil for a server that the user named.
	container *engine.Instance
	// relay is nil unless containers need it to reach this machine's loopback.
	relay net.Listener
	// made names the templates that this run has made.
	made []string
}

// parseServer reads --postgres. Its errors never quote the URL, which may hold a password.
func parseServer(text string) (*databaseServer, error) {
	bad := errors.New("--postgres must be postgresql://USER:PASSWORD@HOST:PORT, with any special character of the " +
		"password percent-encoded. The password can also come from PGPASSWORD")
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		return nil, bad
	}
	config, err := pgconn.ParseConfig(text)
	if err != nil || strings.HasPrefix(config.Host, "/") {
		return nil, bad
	}
	sslMode := address.Query().Get("sslmode")
	if !slices.Contains([]string{"", "disable", "prefer", "require", "verify-full"}, sslMode) {
		return nil, errors.New("the sslmode of --postgres must be disable, prefer, require or verify-full")
	}
	return &databaseServer{password: config.Password, DatabaseServer: spec.DatabaseServer{
		Address: net.JoinHostPort(strings.ToLower(config.Host), strconv.Itoa(int(config.Port))),
		User:    config.User, SSLMode: sslMode,
	}}, nil
}

// connect sets up the client. It makes no connection yet.
func (d *databaseServer) connect() {
	if d.password != "" {
		d.PasswordSecret = adminSecret
	}
	password := func(context.Context, string) (string, error) { return d.password, nil }
	d.client = postgres.New([]spec.DatabaseServer{d.DatabaseServer}, postgres.Options{Password: password})
}

// startContainer returns when the server answers. The caller must close d, even after an error.
func (d *databaseServer) startContainer(ctx context.Context, s *session) error {
	image, err := s.engine.Image(ctx, s.PostgresImage, func(line string) { s.out.log("pull", line) })
	if err != nil {
		return fmt.Errorf("%w\nName another image with --postgres-image, or a running server with --postgres", err)
	}
	s.out.say("Starting PostgreSQL from %s.", s.PostgresImage)
	if d.container, err = s.engine.NewInstance(ctx, engine.Layout{Ports: []int32{postgresPort}}); err != nil {
		return err
	}
	d.Address, d.User, d.SSLMode, d.password = d.container.Address(postgresPort), "postgres", "disable", rand.Text()
	d.connect()
	var log lastLines
	running, err := d.container.Start(ctx, engine.Container{
		Image: image, Env: []string{"POSTGRES_PASSWORD=" + d.password}, Log: log.add,
	})
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(postgresTimeout); ; {
		if _, err = d.client.Inspect(ctx, d.ID()); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("PostgreSQL was not ready after %s: %w\n%s", postgresTimeout, err, &log)
		}
		select {
		case <-running.Exited():
			return fmt.Errorf("%s exited before PostgreSQL was ready. --postgres-image must take POSTGRES_PASSWORD "+
				"and listen on port %d, as the official image does\n%s", s.PostgresImage, postgresPort, &log)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// lastLines keeps the end of a log.
type lastLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *lastLines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(0, len(l.lines)+1-postgresLogLines):], line)
}

func (l *lastLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}

// check refuses a server on which the bot would retry for ever.
func (d *databaseServer) check(ctx context.Context) error {
	switch found, err := d.client.Inspect(ctx, d.ID()); {
	case err != nil:
		return err
	case !found.Supported:
		return fmt.Errorf("the database server runs PostgreSQL %d; Previewbot needs 15 or later", found.Version)
	case len(found.Lacks) > 0:
		return fmt.Errorf("the user of --postgres lacks %s", strings.Join(found.Lacks, " and "))
	default:
		return nil
	}
}

// expose lets containers reach a server on loopback. bridge is the address at which they reach this machine, if
// that is not its loopback.
func (d *databaseServer) expose(ctx context.Context, bridge string) (err error) {
	host, port, _ := net.SplitHostPort(d.Address)
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil
	}
	if host != "127.0.0.1" || bridge != "" {
		var config net.ListenConfig
		if d.relay, err = config.Listen(ctx, "tcp", net.JoinHostPort(cmp.Or(bridge, "127.0.0.1"), "0")); err != nil {
			return err
		}
		go relay(context.WithoutCancel(ctx), d.relay, d.Address)
		_, port, _ = net.SplitHostPort(d.relay.Addr().String())
	}
	d.PreviewAddress = net.JoinHostPort(databaseHost, port)
	return nil
}

// relay joins each connection to a new one to target, until the listener is closed.
func relay(ctx context.Context, listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client) // Each end sees an error as a closed connection.
				server.Close()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}

// rule returns the server as the policy's `database`.
func (d *databaseServer) rule() map[string]string {
	rule := map[string]string{
		"address": d.Address, "user": d.User, "password_secret": d.PasswordSecret,
		"sslmode": d.SSLMode, "preview_address": d.PreviewAddress,
	}
	maps.DeleteFunc(rule, func(_, value string) bool { return value == "" })
	return rule
}

// close removes the container, if there is one. It leaves a server that the user named as it is.
func (d *databaseServer) close() {
	if d.client != nil {
		d.client.Close()
	}
	if d.relay != nil {
		d.relay.Close()
	}
	if d.container != nil {
		d.container.Close()
	}
}
