// Package containers gives a test a Podman with its own image store. That Podman never pulls from
// an outside registry. Builds use this machine's network, because a bridge would need a firewall
// program and would change the machine's configuration.
package containers

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Busybox is the base image that every Store has. The examples use the same image name.
const Busybox = "docker.io/library/busybox:1.37"

const help = "This test needs Linux with podman, slirp4netns, runc and a static busybox on PATH. " +
	"Install the packages podman, slirp4netns, runc and busybox-static, or run .ci/run."

// These limits and this cgroup manager also work inside a container or a small virtual machine.
const containersConf = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
netns = "host"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
pull_policy = "never"
runtime = "runc"
tmp_dir = "DIR/tmp"
helper_binaries_dir = ["PREFIX/lib/podman", "PREFIX/libexec/podman", "PREFIX/bin"]
[network]
network_config_dir = "DIR/networks"
`

const storageConf = `[storage]
driver = "overlay"
graphroot = "DIR/root"
runroot = "DIR/run"
`

// Store is a Podman whose images and containers are removed when the test ends.
type Store struct {
	// Env is the whole environment for podman, or for a program that runs podman.
	Env []string

	t testing.TB
}

// New returns a store that holds Busybox. Without the tools it skips the test, or
// fails it under CI=true.
func New(t testing.TB) *Store {
	t.Helper()
	tools := findTools(t)
	// The path of the test's own folder is too long for Podman's sockets.
	dir, err := os.MkdirTemp("", "podman-")
	must(t, err)
	s := &Store{t: t, Env: []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + dir,
		"CONTAINERS_CONF=" + filepath.Join(dir, "containers.conf"),
		"CONTAINERS_STORAGE_CONF=" + filepath.Join(dir, "storage.conf"),
		"CONTAINERS_REGISTRIES_CONF=" + filepath.Join(dir, "registries.conf"),
		"PODMAN_IGNORE_CGROUPSV1_WARNING=1",
	}}
	t.Cleanup(func() {
		s.Podman("rm", "--all", "--force", "--time=0")
		s.Podman("volume", "rm", "--all", "--force")
		s.Podman("rmi", "--all", "--force")
		// Podman's own clean-up may still be running. The store stays mounted until that clean-up ends.
		_ = exec.Command("umount", filepath.Join(dir, "root", "overlay")).Run()
		_ = os.RemoveAll(dir)
	})

	places := strings.NewReplacer("DIR", dir, "PREFIX", filepath.Dir(filepath.Dir(tools["podman"])))
	for name, text := range map[string]string{
		"containers.conf":                places.Replace(containersConf),
		"storage.conf":                   places.Replace(storageConf),
		"registries.conf":                blockedRegistries(),
		".config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	archive := filepath.Join(dir, "busybox.tar")
	must(t, os.WriteFile(archive, BusyboxLayer(t), 0o600))
	s.Podman("import", "--change=ENV PATH=/bin", `--change=CMD ["sh"]`, archive, Busybox)
	return s
}

// blockedRegistries blocks outside registries, even for commands that ignore the pull policy.
func blockedRegistries() string {
	var conf strings.Builder
	for _, domain := range []string{"io", "com", "dev", "org", "net", "aws"} {
		fmt.Fprintf(&conf, "[[registry]]\nprefix = \"*.%s\"\nblocked = true\n", domain)
	}
	return conf.String()
}

// Podman runs a command that must succeed, and returns its trimmed output.
func (s *Store) Podman(args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("podman", args...)
	cmd.Env, cmd.Stderr = s.Env, &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("podman %s: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// BusyboxLayer returns a root file system with this machine's busybox, as a tar archive.
func BusyboxLayer(t testing.TB) []byte {
	t.Helper()
	path := findTools(t)["busybox"]
	program, err := os.ReadFile(path)
	must(t, err)
	applets, err := exec.Command(path, "--list").Output()
	must(t, err)

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	file := func(name string, mode int64, content []byte) {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}))
		_, err := w.Write(content)
		must(t, err)
	}
	for name, mode := range map[string]int64{"bin/": 0o755, "etc/": 0o755, "tmp/": 0o1777} {
		must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}))
	}
	file("bin/busybox", 0o755, program)
	file("etc/passwd", 0o644, []byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"))
	file("etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\nnogroup:x:65533:\n"))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			must(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	must(t, w.Close())
	return archive.Bytes()
}

// findTools returns the path of each tool, by name.
func findTools(t testing.TB) map[string]string {
	t.Helper()
	tools := map[string]string{}
	for _, name := range []string{"podman", "slirp4netns", "runc", "busybox"} {
		path, err := exec.LookPath(name)
		if err == nil && (name != "busybox" || isStatic(path)) {
			tools[name] = path
			continue
		}
		if os.Getenv("CI") == "true" {
			t.Fatal(help, "Missing:", name)
		}
		t.Skip(help, "Missing:", name)
	}
	return tools
}

func isStatic(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer program.Close()
	return !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
