package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"os"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

type imageCmd struct {
	Tag     string `arg:"" help:"Where to push, as HOST/PATH:TAG. Credentials come from Docker's config file."`
	ExtraCA string `name:"extra-ca" type:"existingfile" help:"PEM certificates to trust besides the public roots."`
}

// Run builds and pushes the image.
func (c *imageCmd) Run(ctx context.Context, b builder) error {
	tag, err := name.NewTag(c.Tag, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("write the image as HOST/PATH:TAG: %w", err)
	}
	roots, err := certificates(c.ExtraCA)
	if err != nil {
		return err
	}
	bot, err := b.build(ctx, "bot", "linux", "amd64")
	if err != nil {
		return err
	}
	guard, err := b.build(ctx, "guard", "linux", "amd64")
	if err != nil {
		return err
	}
	img, err := image(bot, guard, roots, b.version)
	if err != nil {
		return err
	}
	err = remote.Write(tag, img, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := img.Digest()
	if err != nil {
		return err
	}
	fmt.Println(tag.Context().Digest(digest.String()))
	return nil
}

// certificates returns Mozilla's roots as PEM, followed by those in extraFile.
func certificates(extraFile string) ([]byte, error) {
	var roots []byte
	for root := range bundle.Roots() {
		// Skip roots that are trusted only with constraints, because PEM cannot express the constraints.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	if extraFile == "" {
		return roots, nil
	}
	rest, err := os.ReadFile(extraFile)
	if err != nil {
		return nil, err
	}
	public := len(roots)
	// Copy only the certificates, because such files often contain a private key as well.
	for block, rest := pem.Decode(bytes.TrimPrefix(rest, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: %w", extraFile, err)
		}
		roots = append(roots, pem.EncodeToMemory(block)...)
	}
	if len(roots) == public {
		return nil, fmt.Errorf("%s holds no PEM certificate", extraFile)
	}
	return roots, nil
}

// image builds an image with no base image. It contains only the two programs, the root certificates and /tmp.
func image(bot, guard, roots []byte, version string) (v1.Image, error) {
	var files bytes.Buffer
	if err := writeTar(&files, fstest.MapFS{
		"bot":                               file(0o755, bot),
		"guard":                             file(0o755, guard),
		"etc/ssl/certs/ca-certificates.crt": file(0o644, roots),
		"tmp":                               file(fs.ModeDir|fs.ModeSticky|0o777, nil),
	}); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/bot"}, Cmd: []string{"serve"}, WorkingDir: "/tmp",
			Labels: map[string]string{"org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
