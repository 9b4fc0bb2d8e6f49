package buildkit

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// Builder runs builds, and holds the images that they pull and push.
type Builder struct {
	// docker stands in for the worker's Docker daemon, which `--load` needs.
	registry, docker *http.Server
}

// Start serves an empty registry, with its layers in dir, until Close.
func Start(ctx context.Context, dir string) (_ *Builder, err error) {
	b := new(Builder)
	blobs := registry.WithBlobHandler(registry.NewDiskBlobHandler(dir))
	if b.registry, err = wire.Listen(ctx, registry.New(blobs, registry.Logger(log.New(io.Discard, "", 0)))); err != nil {
		return nil, err
	}
	if b.docker, err = wire.Listen(ctx, http.HandlerFunc(b.serveDocker)); err != nil {
		return nil, errors.Join(err, b.registry.Close())
	}
	return b, nil
}

// Close stops the registry.
func (b *Builder) Close() error { return errors.Join(b.registry.Close(), b.docker.Close()) }

// Host is the registry's host:port. It serves plain HTTP.
func (b *Builder) Host() string { return b.registry.Addr }

// Local returns the name under which this machine can pull a tagged image.
func (b *Builder) Local(reference string) (name.Tag, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return tag, err
	}
	return name.NewTag(b.Host()+"/"+tag.RepositoryStr()+":"+tag.TagStr(), name.Insecure)
}

// Image returns an image that a build pushed or loaded.
func (b *Builder) Image(ctx context.Context, reference string) (v1.Image, error) {
	tag, err := b.Local(reference)
	if err != nil {
		return nil, err
	}
	return remote.Image(tag, remote.WithContext(ctx))
}

func (b *Builder) push(ctx context.Context, reference string, image v1.Image) error {
	tag, err := b.Local(reference)
	if err != nil {
		return err
	}
	return remote.Write(tag, image, remote.WithContext(ctx))
}

// AddBase creates a base image from this machine's busybox, with the given variables and extra layers.
func (b *Builder) AddBase(ctx context.Context, reference string, env []string, layers ...v1.Layer) error {
	shell, err := busyboxLayer(ctx)
	if err != nil {
		return fmt.Errorf("make a layer of busybox: %w", err)
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: env},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, append([]v1.Layer{shell}, layers...)...); err != nil {
		return err
	}
	return b.push(ctx, reference, image)
}

func busyboxLayer(ctx context.Context) (v1.Layer, error) {
	list := exec.CommandContext(ctx, "busybox", "--list")
	applets, err := list.Output()
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(list.Path)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	add := func(header tar.Header, content []byte) {
		header.Size = int64(len(content))
		err = errors.Join(err, out.WriteHeader(&header))
		_, _ = out.Write(content) // Close reports the error.
	}
	add(tar.Header{Name: "bin/", Mode: 0o755}, nil)
	add(tar.Header{Name: "etc/", Mode: 0o755}, nil)
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, nil)
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, program)
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
		}
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(opener(archive.Bytes()))
}

func opener(content []byte) tarball.Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
}

// serveDocker receives an image that buildx loads, and pushes the image as Cloud Build
// would. It answers every other call with an empty object.
func (b *Builder) serveDocker(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/images/load") {
		if err := b.load(r.Context(), r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "{}")
}

func (b *Builder) load(ctx context.Context, body io.Reader) error {
	archive, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	manifest, err := tarball.LoadManifest(opener(archive))
	if err != nil {
		return err
	}
	image, err := tarball.Image(opener(archive), nil)
	if err != nil {
		return err
	}
	for _, tag := range manifest[0].RepoTags {
		err = errors.Join(err, b.push(ctx, tag, image))
	}
	return err
}
