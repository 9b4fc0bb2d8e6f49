package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/gcp"
)

// Destination is where the credentials go.
type Destination interface {
	// Check says why Store would fail, and changes nothing.
	Check(ctx context.Context) error
	Store(ctx context.Context, data []byte) error
	// Setting is the NAME=value with which the bot reads them.
	Setting() string
	// Recover returns the shell command that moves the credentials from a file to this destination.
	Recover(path string) string
}

// File is a file that only its owner can read.
type File struct {
	Path    string
	Replace bool
}

// Check makes and removes a file beside the real one.
func (f File) Check(context.Context) error {
	switch info, err := os.Lstat(f.Path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("--file cannot be written: %w", err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("--file is %s, which is not an ordinary file", f.Path)
	case !f.Replace:
		return fmt.Errorf("%s exists; choose another path, or replace it with --force", f.Path)
	}
	trial, err := writePrivate(filepath.Dir(f.Path), ".previewbot-*", nil)
	if err != nil {
		return fmt.Errorf("--file cannot be written: %s: %w", filepath.Dir(f.Path), errors.Unwrap(err))
	}
	return os.Remove(trial)
}

// Store renames a complete new file into place, so that the permissions of an old file are not kept.
func (f File) Store(ctx context.Context, data []byte) error {
	if err := f.Check(ctx); err != nil {
		return err
	}
	path, err := writePrivate(filepath.Dir(f.Path), ".previewbot-*", data)
	if err != nil {
		return err
	}
	if err := os.Rename(path, f.Path); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Setting is BOT_GITHUB_APP_FILE.
func (f File) Setting() string { return "BOT_GITHUB_APP_FILE=" + shellWord(f.Path) }

// Recover returns a command that asks before it replaces a file.
func (f File) Recover(path string) string {
	return "mv -i " + shellWord(path) + " " + shellWord(f.Path)
}

// writePrivate writes a new file with mode 0600, and syncs it to disk. If it fails, it leaves no file.
func writePrivate(dir, pattern string, data []byte) (path string, _ error) {
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

var (
	plainWord  = regexp.MustCompile(`^[\w./:\\-]+$`)
	secretName = regexp.MustCompile(`^projects/([a-z0-9.:-]+)/secrets/([\w-]+)$`)
)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Secret is a secret that exists in Secret Manager.
type Secret struct {
	name, project, id string
	replace           bool
	connection        *gcp.Connection
	values            *gcp.Secrets
}

// NewSecret checks the name and finds credentials for Google. With replace, a
// secret that has a value gets another version.
func NewSecret(ctx context.Context, name, emulator string, replace bool) (*Secret, error) {
	parts := secretName.FindStringSubmatch(strings.TrimSpace(name))
	if parts == nil {
		return nil, errors.New("--secret must be projects/PROJECT/secrets/SECRET, with no version")
	}
	connection, err := gcp.Connect(emulator)
	if err != nil {
		return nil, err
	}
	values, err := gcp.NewSecrets(ctx, connection)
	return &Secret{
		name:       parts[0],
		project:    parts[1],
		id:         parts[2],
		replace:    replace,
		connection: connection,
		values:     values,
	}, err
}

// Check asks whether the caller may add a version, and whether there is one.
func (s *Secret) Check(ctx context.Context) error {
	lacking, err := s.connection.Lacking(ctx, gcp.SecretResource(s.name), "secretmanager.versions.add")
	if fault.Is(err, fault.NotFound) || len(lacking) > 0 {
		return fmt.Errorf("%s does not exist, or you lack roles/secretmanager.secretVersionAdder on it. To create it:\n\n"+
			"  gcloud secrets create %s --project=%s", s.name, s.id, s.project)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be checked: %w", s.name, err)
	}
	if err := s.checkEmpty(ctx); err != nil {
		return fmt.Errorf("%w\nTo add a version whatever it holds, use --force", err)
	}
	return nil
}

func (s *Secret) checkEmpty(ctx context.Context) error {
	if s.replace {
		return nil
	}
	switch value, err := s.values.Access(ctx, s.name); {
	case err != nil && !fault.Is(err, fault.NotFound):
		return fmt.Errorf("%s may have a value, and cannot be read: %w", s.name, err)
	case len(bytes.TrimSpace(value)) > 0:
		return fmt.Errorf("%s already has a value", s.name)
	}
	return nil
}

// Store adds a version.
func (s *Secret) Store(ctx context.Context, data []byte) error {
	if err := s.checkEmpty(ctx); err != nil {
		return err
	}
	return s.values.Add(ctx, s.name, data)
}

// Setting is BOT_GITHUB_APP_SECRET.
func (s *Secret) Setting() string { return "BOT_GITHUB_APP_SECRET=" + s.name }

// Recover adds the file as a version, and removes it.
func (s *Secret) Recover(path string) string {
	return fmt.Sprintf("gcloud secrets versions add %s --project=%s --data-file=%[3]s && rm %[3]s",
		s.id, s.project, shellWord(path))
}
