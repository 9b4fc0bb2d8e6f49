// Package static writes the Dockerfile for a static site, and for an image with files added.
//
// An author's text never adds an instruction. A command or a path is written as a JSON string, and a name is checked
// against a pattern. The same inputs always give the same text, because the text is part of an image's reuse key.
package static

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// Ignore replaces the context's .dockerignore, which was written for another Dockerfile.
const Ignore = "**/.git\n"

var (
	imagePattern    = regexp.MustCompile(`^[A-Za-z0-9][\w.:/@-]*$`)
	variablePattern = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
)

// dockerfile is a list of instructions. It keeps the first error.
type dockerfile struct {
	text strings.Builder
	err  error
}

// line adds an instruction that holds no unchecked text.
func (d *dockerfile) line(instruction string) { d.text.WriteString(instruction + "\n") }

// list adds an instruction in its JSON form.
func (d *dockerfile) list(instruction string, words ...string) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // People read these lines in the build's log.
	_ = encoder.Encode(words)    // Strings always encode.
	// No builder can then take "<<" for the start of a here-document.
	d.text.WriteString(instruction + " " + strings.ReplaceAll(encoded.String(), "<", `\u003c`))
}

// run adds a shell script. The script reads args as $0, $1 and so on.
func (d *dockerfile) run(script string, args ...string) {
	d.list("RUN", append([]string{"/bin/sh", "-c", script}, args...)...)
}

// copy adds a COPY. A builder expands variables and removes quotes even in the JSON form, so both are escaped.
func (d *dockerfile) copy(from, to string) {
	literal := strings.NewReplacer(`\`, `\\`, `$`, `\$`, `"`, `\"`, `'`, `\'`)
	d.list("COPY", literal.Replace(from), literal.Replace(to))
}

func (d *dockerfile) from(image, suffix string) {
	if !imagePattern.MatchString(image) {
		d.refuse("%.200q is not the name of an image", image)
	}
	d.line("FROM " + image + suffix)
}

func (d *dockerfile) arg(name string) {
	if !variablePattern.MatchString(name) {
		d.refuse("a build cannot have a variable named %.200q: use letters, digits and underscores", name)
	}
	d.line("ARG " + name)
}

func (d *dockerfile) refuse(format string, args ...any) {
	if d.err == nil {
		d.err = badSource(format, args...)
	}
}

func (d *dockerfile) result() (string, error) {
	if d.err != nil {
		return "", d.err
	}
	return d.text.String(), nil
}

func badSource(format string, args ...any) error {
	return &fault.Error{Kind: fault.Refused, Cause: fault.BadSource, Message: fmt.Sprintf(format, args...)}
}

// FileName returns the name that the context must give to the file or folder Files[i] of a build.
func FileName(i int) string { return "file-" + strconv.Itoa(i) }

// WithFiles returns the Dockerfile that adds a build's Files to its Base.
func WithFiles(build spec.Build) (string, error) {
	var d dockerfile
	d.from(build.Base, "")
	for i, file := range build.Files {
		d.copy(FileName(i), file.Path)
	}
	return d.result()
}
