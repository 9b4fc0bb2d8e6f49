package containers

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var library = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// rootFS is an image's files: busybox, and programs of this machine.
type rootFS struct {
	t       testing.TB
	archive *bytes.Buffer
	writer  *tar.Writer
	copied  map[string]bool
}

func newRootFS(t testing.TB) *rootFS {
	// The new entries replace the two empty blocks that end an archive.
	base := BusyboxLayer(t)
	archive := bytes.NewBuffer(base[:len(base)-1024])
	return &rootFS{t: t, archive: archive, writer: tar.NewWriter(archive), copied: map[string]bool{}}
}

func (r *rootFS) write(path string, content []byte) {
	must(r.t, r.writer.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}))
	_, err := r.writer.Write(content)
	must(r.t, err)
}

func (r *rootFS) link(path, target string) {
	must(r.t, r.writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: path[1:], Linkname: target}))
}

// copy adds a file or a folder of this machine, at the same path.
func (r *rootFS) copy(root string) {
	must(r.t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || r.copied[path] {
			return nil
		}
		content, err := os.ReadFile(path)
		r.write(path, content)
		r.copied[path] = true
		return err
	}))
}

// program adds a program with its libraries.
func (r *rootFS) program(path string) {
	r.copy(path)
	needed, err := exec.Command("ldd", path).Output()
	must(r.t, err)
	for _, match := range library.FindAllStringSubmatch(string(needed), -1) {
		r.copy(match[1])
	}
}

// add makes the image. Each change is a Dockerfile instruction.
func (s *Store) add(name string, r *rootFS, changes ...string) {
	must(s.t, r.writer.Close())
	layer := filepath.Join(s.t.TempDir(), "layer.tar")
	must(s.t, os.WriteFile(layer, r.archive.Bytes(), 0o600))
	for i := range changes {
		changes[i] = "--change=" + changes[i]
	}
	s.Podman(slices.Concat([]string{"import"}, changes, []string{layer, name})...)
}

// findProgram returns a program's real path. Without the program it skips the test, or fails it under CI=true.
func findProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("This test needs %s on PATH. .ci/with-containers installs it.", name)
	}
	must(t, err)
	path, err = filepath.EvalSymlinks(path)
	must(t, err)
	return path
}

const nginxConfig = "pid /tmp/nginx.pid;\nevents {}\nhttp { access_log off; include /etc/nginx/conf.d/*.conf; }\n"

// AddNginx makes an image of busybox and Debian's nginx. Like the official image, it serves what
// /etc/nginx/conf.d describes.
func (s *Store) AddNginx(name string) {
	s.t.Helper()
	program, r := findProgram(s.t, "nginx"), newRootFS(s.t)
	r.program(program)
	r.copy("/etc/nginx/mime.types")
	r.write("/etc/nginx/nginx.conf", []byte(nginxConfig))
	r.write("/var/lib/nginx/.keep", nil)
	s.add(name, r, "ENV PATH=/bin:"+filepath.Dir(program), `CMD ["nginx", "-g", "daemon off;"]`)
}

// AddNode makes an image of busybox and this machine's Node.js and npm. That npm calls no registry.
func (s *Store) AddNode(name string) {
	s.t.Helper()
	node, npm, r := findProgram(s.t, "node"), findProgram(s.t, "npm"), newRootFS(s.t)
	r.program(node)
	folder, _, _ := strings.Cut(npm, "/bin/npm-cli.js")
	for _, part := range []string{"package.json", "bin", "lib", "node_modules"} {
		r.copy(filepath.Join(folder, part))
	}
	r.link("/bin/npm", npm)
	r.link("/usr/bin/env", "/bin/busybox")
	s.add(name, r, "ENV PATH=/bin:"+filepath.Dir(node), "ENV NPM_CONFIG_OFFLINE=true", `CMD ["node"]`)
}
