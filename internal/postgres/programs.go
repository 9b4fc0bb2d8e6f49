package postgres

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/spec"
)

// maxComplaint bounds what is kept of a program's error output.
const maxComplaint = 2000

// dump writes a database as plain SQL.
type dump func(ctx context.Context, sql io.Writer) error

// dumpFlags leave out what belongs to the source's server.
func dumpFlags() []string {
	return []string{"--no-owner", "--no-privileges", "--no-tablespaces", "--no-subscriptions", "--no-security-labels"}
}

// program is a run of one of PostgreSQL's clients. A password goes in env, where other users cannot read it.
type program struct {
	name      string
	args, env []string
	in        io.Reader
	out       io.Writer
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	*l = append(*l, p...)
	*l = (*l)[max(0, len(*l)-maxComplaint):]
	return len(p), nil
}

func (p program) run(ctx context.Context) error {
	var complaint lastBytes
	cmd := exec.CommandContext(ctx, p.name, p.args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p.env, p.in, p.out, &complaint, 5*time.Second
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%s is not on PATH; install PostgreSQL's client programs, at least as new as the server", p.name)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s: %w\n%s", p.name, err, strings.TrimSpace(string(complaint)))
	}
}

// runAs runs a program against a database of the server. Of the caller's PG variables, only those for TLS apply.
func (s *server) runAs(ctx context.Context, as login, database string, p program) error {
	host, port, _ := net.SplitHostPort(s.Address)
	sslMode := cmp.Or(s.SSLMode, "prefer")
	if s.Instance != "" {
		folder, stop, err := s.forward(ctx, as)
		if err != nil {
			return err
		}
		defer stop()
		host, port, sslMode = folder, spec.PostgresPort, "disable"
	}
	p.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PG") && !strings.HasPrefix(entry, "PGSSL")
	})
	p.env = append(p.env, "PGHOST="+host, "PGPORT="+port, "PGSSLMODE="+sslMode, "PGDATABASE="+database,
		"PGUSER="+as.user, "PGPASSWORD="+as.password, "PGCONNECT_TIMEOUT=30", "PGCLIENTENCODING=UTF8",
		// With row_security off, a policy that would hide rows from the mask is an error.
		"PGOPTIONS=-c row_security=off -c client_min_messages=error")
	return p.run(ctx)
}

// forward makes the instance reachable at a socket, in a folder that only this user can enter.
func (s *server) forward(ctx context.Context, as login) (folder string, stop func(), _ error) {
	folder, err := os.MkdirTemp("", "previewbot-")
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(folder, ".s.PGSQL."+spec.PostgresPort))
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(folder))
	}
	relay := func(local net.Conn) {
		defer local.Close()
		remote, err := s.dial(ctx, as)
		if err != nil {
			return // The program reports the closed connection.
		}
		go func() {
			_, _ = io.Copy(remote, local)
			remote.Close()
		}()
		_, _ = io.Copy(local, remote)
	}
	go func() {
		for local, err := listener.Accept(); err == nil; local, err = listener.Accept() {
			go relay(local)
		}
	}()
	return folder, func() {
		listener.Close()
		os.RemoveAll(folder)
	}, nil
}

// psql runs SQL as the loader, and stops at the first error.
func (b *build) psql(ctx context.Context, database string, sql io.Reader, flags ...string) error {
	// A terse error does not quote the row, which may not be masked yet.
	args := []string{
		"--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse", "--file=-",
	}
	return b.runAs(ctx, b.loader, database, program{name: "psql", args: append(args, flags...), in: sql})
}

// restore streams a dump into a database, so that no data is written to this machine's disk.
func (b *build) restore(ctx context.Context, source dump, database string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	rawOut, rawIn := io.Pipe()
	cleanOut, cleanIn := io.Pipe()
	// The first stage to fail gives the cause, and stops the others.
	context.AfterFunc(ctx, func() {
		rawOut.Close()
		cleanIn.Close()
	})
	stage := func(out io.Closer, err error) {
		if err != nil {
			cancel(err)
		}
		out.Close()
	}
	done := make(chan struct{}, 2)
	go func() { stage(rawIn, source(ctx, rawIn)); done <- struct{}{} }()
	go func() { stage(cleanIn, copyPortable(cleanIn, rawOut)); done <- struct{}{} }()
	stage(cleanOut, b.psql(ctx, database, cleanOut))
	<-done
	<-done
	return context.Cause(ctx)
}

func (b *build) dumpOf(as login, database string) dump {
	return func(ctx context.Context, sql io.Writer) error {
		return b.runAs(ctx, as, database, program{name: "pg_dump", args: append(dumpFlags(), "--no-password"), out: sql})
	}
}

// dumpOfURL moves the URL's password to the environment. No error quotes the URL.
func dumpOfURL(text string) (dump, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "postgresql" && u.Scheme != "postgres" || u.Fragment != "" {
		return nil, errors.New("the source must be a URL such as postgresql://USER@HOST/DATABASE, " +
			"with special characters percent-encoded")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || query.Has("sslpassword") || strings.Contains(u.Path, "@") {
		return nil, errors.New("the source's URL must have special characters percent-encoded, and no sslpassword")
	}
	env := os.Environ()
	password, _ := u.User.Password()
	if password = cmp.Or(query.Get("password"), password); password != "" {
		env = append(env, "PGPASSWORD="+password)
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	query.Del("password")
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return func(ctx context.Context, sql io.Writer) error {
		args := append(dumpFlags(), "--no-password", "--dbname="+u.String())
		return program{name: "pg_dump", args: args, env: env, out: sql}.run(ctx)
	}, nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// dumpOfFile reads plain SQL or pg_dump's custom format, with or without gzip.
func dumpOfFile(path string) dump {
	return func(ctx context.Context, sql io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in := bufio.NewReader(file)
		startsWith := func(magic string) bool {
			start, _ := in.Peek(len(magic)) // The next read repeats an error.
			return string(start) == magic
		}
		if startsWith("\x1f\x8b") {
			unzipped, err := gzip.NewReader(in)
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			in = bufio.NewReader(unzipped)
		}
		if startsWith("PGDMP") {
			return program{name: "pg_restore", args: append(dumpFlags(), "--file=-"), in: in, out: sql}.run(ctx)
		}
		if _, err := io.Copy(sql, in); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}
