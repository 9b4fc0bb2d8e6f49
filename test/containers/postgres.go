package containers

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// Postgres is the image that AddPostgres makes.
const Postgres = "localhost/postgres:local"

// postgresStart does what the official image does with POSTGRES_PASSWORD.
const postgresStart = `#!/bin/sh
set -e
echo "$POSTGRES_PASSWORD" > /tmp/password
initdb --pgdata=/tmp/data --username=postgres --pwfile=/tmp/password --auth=scram-sha-256 --encoding=UTF8 --no-sync
echo 'host all all all scram-sha-256' >> /tmp/data/pg_hba.conf
exec postgres -D /tmp/data -F -h '*' -k /tmp
`

// AddPostgres makes an image of busybox and this machine's PostgreSQL, whose programs are in the folder bin. The
// image's command starts a server.
func (s *Store) AddPostgres(bin string) {
	t := s.t
	t.Helper()
	initdb, err := filepath.EvalSymlinks(filepath.Join(bin, "initdb"))
	must(t, err)
	bin = filepath.Dir(initdb)
	folder := func(flag string) string {
		out, err := exec.Command(filepath.Join(bin, "pg_config"), flag).Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	r := newRootFS(t)
	for _, name := range []string{"postgres", "initdb", "psql", "pg_restore"} {
		r.program(filepath.Join(bin, name))
	}
	for _, name := range []string{"plpgsql.so", "dict_snowball.so"} {
		r.program(filepath.Join(folder("--pkglibdir"), name))
	}
	r.copy(folder("--sharedir"))
	r.copy("/usr/share/zoneinfo/UTC")
	r.write("/start", []byte(postgresStart))
	s.add(Postgres, r, "ENV PATH=/bin:"+bin, "USER nobody", `CMD ["/start"]`)
}
