package try

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/sandbox/engine"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/spec"
)

// build runs the last step of a Cloud Build with the engine. It skips the other steps, and the flags
// for registries and caches, because the engine already has what they set up.
func (s *session) build(ctx context.Context, b fakegoogle.Build) fakegoogle.BuildResult {
	source := "build " + builtService(b)
	log := func(line string) {
		b.Log(line)
		s.out.log(source, line)
	}
	id, err := s.buildImage(ctx, b, log)
	if err != nil {
		log(err.Error())
		return fakegoogle.BuildResult{Status: "FAILURE"}
	}
	return fakegoogle.BuildResult{Image: fakegoogle.Image{Local: id}}
}

// builtService returns the name of the service that a build is for. This is the last part of the image's name.
func builtService(b fakegoogle.Build) string {
	refs := slices.Concat(b.Flags("--tag"), b.Steps[len(b.Steps)-1].Args[1:]) // pack build IMAGE
	service, _, _ := strings.Cut(path.Base(refs[0]), ":")
	return service
}

func (s *session) buildImage(ctx context.Context, b fakegoogle.Build, log func(string)) (string, error) {
	dir, err := os.MkdirTemp(s.dir, "build-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if err := extract(b.Archive, dir); err != nil {
		return "", fmt.Errorf("unpack the source: %w", err)
	}
	build := engine.Build{Dir: dir, Context: spec.SourceContext, Secrets: map[string]string{}, Log: log}
	if len(b.Flags("--file")) == 0 {
		return s.buildWithPack(ctx, b, build)
	}
	build.Dockerfile = b.Flags("--file")[0]
	for _, name := range []string{"--target", "--build-arg"} {
		for _, value := range b.Flags(name) {
			build.Flags = append(build.Flags, name+"="+value)
		}
	}
	for _, secret := range b.Flags("--secret") {
		id, variable, _ := strings.Cut(strings.TrimPrefix(secret, "id="), ",env=")
		build.Secrets[id] = stepVariable(b, variable)
	}
	return s.engine.Build(ctx, build)
}

func (s *session) buildWithPack(ctx context.Context, b fakegoogle.Build, build engine.Build) (string, error) {
	for _, variable := range b.Flags("--env") {
		if strings.Contains(variable, "=") {
			build.Flags = append(build.Flags, "--env="+variable)
		} else {
			build.Secrets[variable] = stepVariable(b, variable)
		}
	}
	prepare := b.Steps[0].Args // pack config default-builder BUILDER
	return s.engine.Pack(ctx, build, prepare[len(prepare)-1], s.Dir+" "+builtService(b))
}

// stepVariable returns the value of one of the last step's variables.
func stepVariable(b fakegoogle.Build, name string) string {
	for _, entry := range b.Steps[len(b.Steps)-1].Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// extract unpacks a gzipped tar file. Nothing is written outside dir.
func extract(archive []byte, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := extractEntry(root, header, entries); err != nil {
			return err
		}
	}
}

// extractEntry sets each file mode explicitly, so that the user's umask does not affect the image.
func extractEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	if err := makeFolder(root, path.Dir(name)); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return makeFolder(root, name)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	default:
		file, err := root.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(header.FileInfo().Mode().Perm()), file.Close())
	}
}

func makeFolder(root *os.Root, name string) error {
	if _, err := root.Lstat(name); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeFolder(root, path.Dir(name)); err != nil {
		return err
	}
	return errors.Join(root.Mkdir(name, 0o755), root.Chmod(name, 0o755))
}
