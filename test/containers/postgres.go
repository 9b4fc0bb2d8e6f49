package containers

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

var library = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// AddPostgres makes an image of busybox and this machine's PostgreSQL, whose programs are in the folder bin. The
// image's command starts a server.
func (s *Store) AddPostgres(bin string) {
	t := s.t
	t.Helper()
	initdb, err := filepath.EvalSymlinks(filepath.Join(bin, "initdb"))
	must(t, err)
	bin = filepath.Dir(initdb)
	files := map[string]bool{}
	add := func(program string) {
		files[program] = true
		needed, err := exec.Command("ldd", program).Output()
		must(t, err)
		for _, match := range library.FindAllStringSubmatch(string(needed), -1) {
			files[match[1]] = true
		}
	}
	folder := func(flag string) string {
		out, err := exec.Command(filepath.Join(bin, "pg_config"), flag).Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	for _, name := range []string{"postgres", "initdb", "psql", "pg_restore"} {
		add(filepath.Join(bin, name))
	}
	for _, name := range []string{"plpgsql.so", "dict_snowball.so"} {
		add(filepath.Join(folder("--pkglibdir"), name))
	}
	for _, root := range []string{folder("--sharedir"), "/usr/share/zoneinfo/UTC"} {
		must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				files[path] = true
			}
			return nil
		}))
	}

	// The new entries replace the two empty blocks that end an archive.
	base := BusyboxLayer(t)
	archive := bytes.NewBuffer(base[:len(base)-1024])
	w := tar.NewWriter(archive)
	write := func(path string, content []byte) {
		must(t, w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}))
		_, err := w.Write(content)
		must(t, err)
	}
	write("/start", []byte(postgresStart))
	for path := range files {
		content, err := os.ReadFile(path)
		must(t, err)
		write(path, content)
	}
	must(t, w.Close())
	layer := filepath.Join(t.TempDir(), "postgres.tar")
	must(t, os.WriteFile(layer, archive.Bytes(), 0o600))
	s.Podman("import", "--change=ENV PATH=/bin:"+bin, "--change=USER nobody", `--change=CMD ["/start"]`, layer, Postgres)
}
