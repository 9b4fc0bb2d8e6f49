// Package scaffold writes a repository's first preview.yaml, either from the repository's own files or
// from a Cloud Run service. That service is called the source.
//
// Every draft passes config.Parse. Each setting of the source is in the draft or has a Note, unless it
// is a server default or system metadata. Neither a draft nor a note contains a value that looks like
// a credential.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/detect"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// Request says what to draft.
type Request struct {
	// From is a live service's full name, a file, "-" for Stdin, or empty.
	From string
	// Dir is a folder of the repository to read if From is empty or a Compose file. Empty reads nothing.
	Dir string
	// PostgresSidecar runs a PostgreSQL that the repository needs as a sidecar.
	PostgresSidecar bool
	// Image is used exactly as given. It replaces the source's image.
	Image string
	// Name is the service's name in the draft. If the source has several services, Name selects one.
	Name  string
	Stdin io.Reader
	// Export returns a live service as the v2 API's JSON.
	Export func(context.Context, spec.Ref) ([]byte, error)
}

// Draft is a valid preview.yaml and what its author should know.
type Draft struct {
	Text  []byte
	Notes []Note
	// Findings are the notes about the repository's own files.
	Findings []detect.Note
}

// Note is one remark about a source's field or a draft's key.
type Note struct {
	// Dropped is true for a setting that the draft leaves out, and false for a setting to review.
	Dropped                bool
	Service, Subject, Text string
}

// New drafts a config. It writes nothing.
func New(ctx context.Context, r Request) (*Draft, error) {
	if r.From == "" || r.Dir != "" && detect.IsCompose(r.From) {
		s := &service{name: "web"}
		if r.Image != "" {
			s.name = cmp.Or(nameFrom(path.Base(repositoryOf(r.Image))), s.name)
		}
		minimal, err := draft([]*service{s}, nil, r)
		if err != nil || r.Dir == "" {
			return minimal, err
		}
		return fromRepository(r, s.name, minimal)
	}
	if r.PostgresSidecar {
		return nil, errors.New("--postgres-sidecar is for a repository or a Compose file; remove it or --from")
	}
	services, notes, err := read(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.From, err)
	}
	if len(services) > 1 && r.Name != "" {
		if services, err = choose(services, r); err != nil {
			return nil, err
		}
	}
	switch {
	case len(services) > config.MaxServices:
		return nil, fmt.Errorf("%s has %d services and a config holds %d; choose one with --name",
			r.From, len(services), config.MaxServices)
	case len(services) > 1 && r.Image != "":
		return nil, fmt.Errorf("--image is for one service; choose one of %s with --name", namesOf(services))
	}
	return draft(services, notes, r)
}

var liveName = regexp.MustCompile(
	`^(?://run\.googleapis\.com/)?projects/([a-z0-9.:-]+)/locations/([a-z0-9-]+)/services/([a-z0-9-]+)$`)

func read(ctx context.Context, r Request) ([]*service, []Note, error) {
	if r.From == "-" {
		return readManifests(r.Stdin)
	}
	if parts := liveName.FindStringSubmatch(r.From); parts != nil {
		ref := spec.Ref{Project: parts[1], Region: parts[2], Name: parts[3]}
		data, err := r.Export(ctx, ref)
		if err != nil {
			return nil, nil, err
		}
		return readLive(ref, data)
	}
	file, err := os.Open(r.From)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil, errors.New("no such file; for a live service, write projects/PROJECT/locations/REGION/services/NAME")
	} else if err != nil {
		return nil, nil, err
	}
	defer func() { _ = file.Close() }()
	return readManifests(file)
}

// repositoryOf returns an image without its tag and digest.
func repositoryOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		return image[:colon]
	}
	return image
}

// Report returns the notes as text for a terminal. It is empty without notes.
func (d *Draft) Report() string {
	var out strings.Builder
	d.reportFindings(&out)
	for _, section := range []struct {
		title   string
		dropped bool
	}{{"Not carried over:", true}, {"Check before you commit:", false}} {
		var lines strings.Builder
		for _, note := range d.Notes {
			if note.Dropped == section.dropped {
				subject := strings.TrimSpace(note.Service + " " + note.Subject)
				fmt.Fprintf(&lines, "  %s - %s\n", printable(subject), printable(note.Text))
			}
		}
		if lines.Len() > 0 {
			fmt.Fprintf(&out, "%s\n%s\n", section.title, &lines)
		}
	}
	return out.String()
}

func (d *Draft) reportFindings(out io.Writer) {
	for kind, title := range []string{
		detect.Found: "Found:", detect.Alternative: "Also possible:", detect.Dropped: "Not carried over:",
		detect.Needed: "Only you can supply:",
	} {
		var lines []string
		for _, note := range d.Findings {
			line := "  " + printable(note.Text) + "\n"
			if note.Source != "" {
				line = "  " + printable(note.Source) + " -" + line[1:]
			}
			if note.Kind == detect.NoteKind(kind) && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
		if len(lines) > 0 {
			fmt.Fprintf(out, "%s\n%s\n", title, strings.Join(lines, ""))
		}
	}
}

// printable turns text from a source into one short line, with credentials masked.
func printable(text string) string {
	quoted := strconv.Quote(report.Cut(report.Mask(text), 400))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
