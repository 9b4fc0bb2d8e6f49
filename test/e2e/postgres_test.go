package e2e

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const (
	postgresHelp = "This test needs PostgreSQL's server. Install the package postgresql, or put its initdb on PATH."
	// nobody is the user that runs the server when the test runs as root. PostgreSQL refuses to run as root.
	nobody = 65534
)

// postgres is a real server on loopback, with a user `previews` who may create
// databases.
type postgres struct {
	h                       *harness
	bin, port               string
	password, adminPassword string
}

func (h *harness) findPostgres() string {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	for _, name := range append(debian, "initdb") {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Dir(path)
		}
	}
	if os.Getenv("CI") == "true" {
		h.t.Fatal(postgresHelp)
	}
	h.t.Skip(postgresHelp)
	return ""
}

func (h *harness) startPostgres() *postgres {
	p := &postgres{h: h, bin: h.findPostgres(), password: rand.Text(), adminPassword: rand.Text()}
	// Another user cannot enter the test's own folder.
	dir, err := os.MkdirTemp("", "previewbot-postgres-")
	h.must(err)
	h.t.Cleanup(func() { os.RemoveAll(dir) })
	h.must(os.WriteFile(filepath.Join(dir, "password"), []byte(p.adminPassword), 0o644))
	var as []string
	if id := strconv.Itoa(nobody); os.Geteuid() == 0 {
		h.must(os.Chown(dir, nobody, nobody))
		as = []string{"setpriv", "--reuid=" + id, "--regid=" + id, "--clear-groups"}
	}
	command := func(program string, args ...string) *exec.Cmd {
		line := slices.Concat(as, []string{filepath.Join(p.bin, program)}, args)
		cmd := exec.CommandContext(h.t.Context(), line[0], line[1:]...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = dir, []string{"LC_ALL=C"}, 10*time.Second
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		return cmd
	}
	out, err := command("initdb", "--pgdata=data", "--username=admin", "--pwfile=password",
		"--auth=scram-sha-256", "--no-sync").CombinedOutput()
	if err != nil {
		h.t.Fatalf("initdb: %v\n%s", err, out)
	}

	address, err := wire.FreeAddress(h.t.Context())
	h.must(err)
	_, p.port, _ = net.SplitHostPort(address)
	server := command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", p.port, "-F", "-c", "unix_socket_directories=")
	server.Stderr = h.t.Output()
	h.must(server.Start())
	h.t.Cleanup(func() { _ = server.Wait() }) // It is interrupted when the test ends.
	h.until("PostgreSQL answers", func() bool { return p.psql("postgres", "SELECT").Run() == nil })
	p.query("postgres", "CREATE USER previews CREATEDB PASSWORD '"+p.password+"'")
	return p
}

// env returns the variables that point a client at this server.
func (p *postgres) env() []string {
	return []string{
		"PATH=" + p.bin + string(os.PathListSeparator) + os.Getenv("PATH"), "PGHOST=127.0.0.1", "PGPORT=" + p.port,
	}
}

func (p *postgres) psql(database, sql string) *exec.Cmd {
	cmd := exec.CommandContext(p.h.t.Context(), filepath.Join(p.bin, "psql"), "-XAtw",
		"--username=admin", "--dbname="+database, "--command="+sql)
	cmd.Env = append(p.env(), "PGPASSWORD="+p.adminPassword)
	return cmd
}

// query runs a query, and returns its output split into words.
func (p *postgres) query(database, sql string) []string {
	p.h.t.Helper()
	out, err := p.psql(database, sql).CombinedOutput()
	if err != nil {
		p.h.t.Fatalf("%s: %v\n%s", sql, err, out)
	}
	return strings.Fields(string(out))
}

func (p *postgres) databases() []string {
	p.h.t.Helper()
	return p.query("postgres", "SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres'")
}
