package engine

import (
	"bytes"
	"cmp"
	"os/exec"
	"slices"
	"strings"
)

// maxLine is the length at which a line of output is cut. Cloud Logging also cuts long entries.
const maxLine = 256 << 10

// Hide replaces each line of value with *** in all later output and errors.
func (e *Engine) Hide(value string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(e.hidden, line) {
			e.hidden = append(e.hidden, line)
		}
	}
	// One value may contain another, so replace the longer values first.
	slices.SortFunc(e.hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

func (e *Engine) mask(text string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, value := range e.hidden {
		text = strings.ReplaceAll(text, value, "***")
	}
	return text
}

// stream runs cmd, and passes each line of its output to log.
func (e *Engine) stream(cmd *exec.Cmd, log func(string)) error {
	out := &lineWriter{log: func(line string) { log(e.mask(line)) }}
	cmd.Stdout, cmd.Stderr = out, out
	err := cmd.Run()
	if len(out.partial) > 0 {
		out.flush()
	}
	return err
}

type lineWriter struct {
	log     func(string)
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		room := maxLine - len(w.partial)
		w.partial = append(w.partial, piece[:min(room, len(piece))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	w.log(strings.TrimRight(string(w.partial), "\r\n"))
	w.partial = w.partial[:0]
}
