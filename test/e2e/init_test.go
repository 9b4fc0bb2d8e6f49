package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

// initIn runs `bot init` in a folder, with no terminal.
func (h *harness) initIn(dir string, args ...string) (string, error) {
	program := h.program
	program.Dir = dir
	out, err := h.Run(h.t.Context(), program, append([]string{"init"}, args...)...)
	return string(out), err
}

func TestInitWritesAtTheRootAndKeepsWhatIsThere(t *testing.T) {
	t.Parallel()
	h, root := newHarness(t), t.TempDir()
	below, github := filepath.Join(root, "cmd", "web"), filepath.Join(root, ".github")
	h.must(os.MkdirAll(below, 0o700))
	h.must(os.WriteFile(filepath.Join(root, ".git"), []byte("gitdir: elsewhere\n"), 0o600))
	checkOnly := func(name, want string) {
		t.Helper()
		entries, err := os.ReadDir(github)
		h.must(err)
		checkEqual(t, "files in .github", len(entries), 1)
		text, err := os.ReadFile(filepath.Join(github, name))
		h.must(err)
		checkEqual(t, name, string(text), want)
	}
	const built, pushed = "services:\n  web:\n    build: {}\n", "services:\n  shop:\n    image: ghcr.io/acme/web:${sha}\n"
	image := []string{"--image", "ghcr.io/acme/web:${sha}", "--name", "shop"}

	out, err := h.initIn(below, append(image, "--stdout")...)
	h.must(err)
	checkEqual(t, "standard output", out, pushed)
	if _, err := os.Stat(github); err == nil {
		t.Error("--stdout made .github")
	}
	_, err = h.initIn(below)
	h.must(err)
	for _, name := range []string{"preview.yaml", "preview.yml"} {
		h.must(os.Rename(filepath.Join(github, "preview.yaml"), filepath.Join(github, name)))
		if _, err := h.initIn(below, image...); err == nil || !strings.Contains(err.Error(), name+" exists") {
			t.Errorf("with %s there, got %v", name, err)
		}
		checkOnly(name, built)
	}
	if _, err := h.initIn(below, "--force", "--from", "missing.yaml"); err == nil {
		t.Error("a missing source was no error")
	}
	checkOnly("preview.yml", built)
	_, err = h.initIn(below, append(image, "--force")...)
	h.must(err)
	checkOnly("preview.yml", pushed)
}

func TestInitFromFilesGivesAConfigThatPlans(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	for name, image := range map[string]string{"knative.yaml": "app/orders:0123", "runservice.yaml": "acme/api:0123"} {
		source, err := filepath.Abs("../../internal/scaffold/testdata/" + name)
		h.must(err)
		dir := t.TempDir()
		h.must(os.Mkdir(filepath.Join(dir, ".git"), 0o700))
		out, err := h.initIn(dir, "--from", source)
		h.must(err)
		checkContains(t, out, "Not carried over:", "spec.traffic", "Check before you commit:", "costs money", "Wrote ")
		plan, err := h.Run(t.Context(), h.program, "plan", filepath.Join(dir, ".github", "preview.yaml"))
		h.must(err)
		checkContains(t, string(plan), image)
		if strings.Contains(out+string(plan), "hunter2") {
			t.Errorf("%s: a password was repeated", name)
		}
	}
}

func TestInitFromALiveServiceGivesAWorkingPreview(t *testing.T) {
	t.Parallel()
	h := newHarness(t, "BOT_LEDGER=sqlite:"+filepath.Join(t.TempDir(), "ledger.db"))
	image := sandbox.ImageRef("backend", "v1")
	_, err := h.Google.PushImage(image, fakegoogle.Image{Outcome: fakegoogle.Starts})
	h.must(err)
	h.must(h.Google.Create("backend", &runpb.Service{
		InvokerIamDisabled: true, Description: "The shop's API",
		Template: &runpb.RevisionTemplate{
			Revision: "backend-blue", Timeout: durationpb.New(time.Minute), MaxInstanceRequestConcurrency: 20,
			Containers: []*runpb.Container{{
				Image: image, Ports: []*runpb.ContainerPort{{ContainerPort: 5000}},
				Resources: &runpb.ResourceRequirements{Limits: map[string]string{"cpu": "1", "memory": "1Gi"}},
				Env: []*runpb.EnvVar{
					{Name: "PROMPT", Values: &runpb.EnvVar_Value{Value: "${HOME}"}},
					{Name: "API_TOKEN", Values: &runpb.EnvVar_Value{Value: "hunter2"}},
				},
			}},
		},
	}))
	h.awaitRollout("backend")
	services, dir := "projects/"+sandbox.Project+"/locations/"+sandbox.Region+"/services/", t.TempDir()
	h.must(os.Mkdir(filepath.Join(dir, ".git"), 0o700))

	_, err = h.initIn(dir, "--from", services+"absent")
	if err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("for a service that does not exist, got %v", err)
	}
	out, err := h.initIn(dir, "--from", services+"backend")
	h.must(err)
	checkEqual(t, "writes to Google", len(h.Tap.Writes()), 0)
	dropped, _, _ := strings.Cut(out, "\n\n")
	var subjects []string
	for _, line := range strings.Split(dropped, "\n")[1:] {
		subjects = append(subjects, strings.Fields(line)[1])
	}
	checkEqual(t, "what was not carried over", subjects, []string{
		"template.revision", "description", "env.API_TOKEN", "service_account",
	})
	text, err := os.ReadFile(filepath.Join(dir, ".github", "preview.yaml"))
	h.must(err)
	checkEqual(t, "the config", string(text), "services:\n"+entry("backend",
		"port: 5000", "env:", "  PROMPT: $${HOME}", "memory: 1Gi", "cpu_idle: false", "concurrency: 20", "timeout: 60s",
		"access: public"))

	h.serve()
	change := backend()
	change.Config = string(text)
	h.await(h.open(number, change), "ready")
	checkEqual(t, "PROMPT", env(h.container(backendID))["PROMPT"], "${HOME}")
}

func TestInitCarriesALiveServicesSidecarAndVolumes(t *testing.T) {
	t.Parallel()
	h := newHarness(t, "BOT_LEDGER=sqlite:"+filepath.Join(t.TempDir(), "ledger.db"))
	h.allowSecrets()
	h.Google.AddSecretReader(dbSecret, "serviceAccount:"+sandbox.RuntimeAccount)
	image, cacheImage := sandbox.ImageRef("backend", "v1"), sandbox.ImageRef("cache", "8")
	for _, ref := range []string{image, cacheImage} {
		_, err := h.Google.PushImage(ref, fakegoogle.Image{Outcome: fakegoogle.Starts})
		h.must(err)
	}
	scratch := []*runpb.VolumeMount{{Name: "scratch", MountPath: "/data"}}
	h.must(h.Google.Create("backend-pr-7", &runpb.Service{Template: &runpb.RevisionTemplate{
		Containers: []*runpb.Container{
			{
				Name: "cache", Image: cacheImage, VolumeMounts: scratch,
				StartupProbe: &runpb.Probe{ProbeType: &runpb.Probe_TcpSocket{TcpSocket: &runpb.TCPSocketAction{Port: 6379}}},
			},
			{
				Name: "app", Image: image, Ports: []*runpb.ContainerPort{{ContainerPort: 8080}}, DependsOn: []string{"cache"},
				VolumeMounts: []*runpb.VolumeMount{{Name: "db", MountPath: "/etc/db"}},
			},
		},
		Volumes: []*runpb.Volume{
			{
				Name: "scratch",
				VolumeType: &runpb.Volume_EmptyDir{
					EmptyDir: &runpb.EmptyDirVolumeSource{Medium: runpb.EmptyDirVolumeSource_MEMORY, SizeLimit: "64Mi"},
				},
			},
			{
				Name: "db",
				VolumeType: &runpb.Volume_Secret{
					Secret: &runpb.SecretVolumeSource{
						Secret: dbSecret, Items: []*runpb.VersionToPath{{Path: "password", Version: "latest"}},
					},
				},
			},
		},
	}}))
	h.awaitRollout("backend-pr-7")
	dir := t.TempDir()
	h.must(os.Mkdir(filepath.Join(dir, ".git"), 0o700))
	out, err := h.initIn(dir, "--from", "projects/"+sandbox.Project+"/locations/"+sandbox.Region+"/services/backend-pr-7")
	h.must(err)
	checkContains(t, out, "backend name", "backend sidecars.cache.image", "backend secret_files./etc/db/password")
	text, err := os.ReadFile(filepath.Join(dir, ".github", "preview.yaml"))
	h.must(err)

	h.serve()
	change := backend()
	change.Config = string(text)
	h.await(h.open(number, change), "ready")
	revision := h.Google.Serving(backendID)
	checkEqual(t, "containers", len(revision.GetContainers()), 2)
	app, cache := revision.GetContainers()[0], revision.GetContainers()[1]
	checkEqual(t, "what starts first", app.GetDependsOn(), []string{"cache"})
	checkEqual(t, "the secret's folder", app.GetVolumeMounts()[0].GetMountPath(), "/etc/db")
	checkEqual(t, "the port that is probed", cache.GetStartupProbe().GetTcpSocket().GetPort(), 6379)
	checkEqual(t, "the sidecar's mounts", cache.GetVolumeMounts(), scratch)
}

func TestInitReadsTheRepository(t *testing.T) {
	t.Parallel()
	h, root := newHarness(t), t.TempDir()
	below := filepath.Join(root, "stack")
	h.must(os.Mkdir(below, 0o700))
	for name, text := range map[string]string{
		".git":         "gitdir: elsewhere\n",
		"Dockerfile":   "FROM node\nCOPY . .\nEXPOSE 3000\nCMD node .\n",
		".env.example": "DATABASE_URL=postgres://localhost/shop\nPAY_TOKEN=\n",
		"stack/a.yaml": "services:\n  store:\n    build: ..\n    ports: ['80:3000']\n",
	} {
		h.must(os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	out, err := h.initIn(below)
	h.must(err)
	checkContains(t, out, "Found:", "Dockerfile - port 3000", "Only you can supply:", "values for PAY_TOKEN")
	plan, err := h.Run(t.Context(), h.program, "plan", filepath.Join(root, ".github", "preview.yaml"))
	h.must(err)
	checkContains(t, string(plan), "3000", "DATABASE_URL")

	for flags, want := range map[string]string{
		"--image ghcr.io/acme/shop:${sha}": "  shop:\n    image: ghcr.io/acme/shop:${sha}\n    port: 3000\n",
		"--postgres-sidecar":               "    sidecars:\n      postgres:\n",
		"--from a.yaml":                    "  store:\n    build: {}\n    port: 3000\n",
		"--from a.yaml --name front":       "  front:\n    build: {}\n",
	} {
		out, err := h.initIn(below, append(strings.Fields(flags), "--stdout")...)
		h.must(err)
		checkContains(t, out, want)
	}
}
