// Package gitattributes says which attributes a repository's .gitattributes
// files give a path, as `git check-attr` does. Like git, it skips a line that
// it cannot read.
package gitattributes

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// The states of an attribute that has no value of its own.
const (
	Set         = "set"
	Unset       = "unset"
	Unspecified = "unspecified"
)

const (
	// maxLineBytes is the length from which git skips a line.
	maxLineBytes = 2048
	blanks       = " \t\r\n"
)

// Stack holds the .gitattributes files that apply in one folder. A nil Stack
// holds none. A Stack never changes.
type Stack struct {
	outer *Stack
	// prefix is the folder of the innermost file with a trailing slash, or "" for the root.
	prefix string
	rules  []rule
	macros map[string][]assignment
}

type assignment struct{ name, value string }

type rule struct {
	glob                  string
	anchored, foldersOnly bool
	assignments           []assignment
}

// With returns the stack with the .gitattributes file of a deeper folder added.
// The root folder is ".".
func (s *Stack) With(folder, text string) *Stack {
	inner := &Stack{outer: s, macros: map[string][]assignment{}}
	if folder != "." {
		inner.prefix = folder + "/"
	}
	if s != nil {
		inner.macros = s.macros
	}
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		pattern, assignments := parseLine(line)
		macro, isMacro := strings.CutPrefix(pattern, "[attr]")
		switch {
		case isMacro && folder == ".":
			inner.macros[macro] = assignments
		case !isMacro && len(assignments) > 0:
			inner.rules = append(inner.rules, newRule(pattern, assignments))
		}
	}
	return inner
}

func parseLine(line string) (pattern string, assignments []assignment) {
	line = strings.Trim(line, blanks)
	end := strings.IndexAny(line, blanks)
	if end < 0 || line[0] == '#' || len(line) >= maxLineBytes {
		return "", nil
	}
	pattern = line[:end]
	if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
		pattern, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
		end = len(quoted)
	}
	if strings.HasPrefix(pattern, "!") {
		return "", nil
	}
	for field := range strings.FieldsSeq(line[end:]) {
		name, value, valued := strings.Cut(field, "=")
		switch {
		case field[0] == '-':
			name, value = name[1:], Unset
		case field[0] == '!':
			name, value = name[1:], Unspecified
		case !valued:
			value = Set
		}
		assignments = append(assignments, assignment{name, value})
	}
	return pattern, assignments
}

// toDoublestar rewrites git's pattern, which has character classes and no
// braces. `git lfs track` writes a space as [[:space:]].
var toDoublestar = strings.NewReplacer(
	`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
	"[:space:]", blanks, "[:blank:]", " \t", "[:digit:]", "0-9", "[:xdigit:]", "0-9A-Fa-f",
	"[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "A-Za-z", "[:alnum:]", "0-9A-Za-z",
)

func newRule(pattern string, assignments []assignment) rule {
	pattern, foldersOnly := strings.CutSuffix(pattern, "/")
	glob := toDoublestar.Replace(strings.TrimPrefix(pattern, "/"))
	if strings.HasSuffix(glob, "/**") {
		glob += "/*" // Without this, the folder itself would match.
	}
	anchored := strings.Contains(pattern, "/")
	return rule{glob: glob, anchored: anchored, foldersOnly: foldersOnly, assignments: assignments}
}

func (r rule) matches(name string, isFolder bool) bool {
	if r.foldersOnly && !isFolder {
		return false
	}
	if !r.anchored {
		name = path.Base(name)
	}
	return doublestar.MatchUnvalidated(r.glob, name)
}

// Of returns the attributes of a path from the repository's root, which must lie
// in the stack's folder. A folder's path ends in a slash.
func (s *Stack) Of(name string) map[string]string {
	name, isFolder := strings.CutSuffix(name, "/")
	found := map[string]string{}
	for file := s; file != nil; file = file.outer {
		for _, r := range slices.Backward(file.rules) {
			if r.matches(strings.TrimPrefix(name, file.prefix), isFolder) {
				s.assign(found, r.assignments)
			}
		}
	}
	return found
}

// assign adds the attributes that no later line has given.
func (s *Stack) assign(found map[string]string, assignments []assignment) {
	for _, a := range slices.Backward(assignments) {
		if _, decided := found[a.name]; decided {
			continue
		}
		found[a.name] = a.value
		if a.value == Set {
			s.assign(found, s.macros[a.name])
		}
	}
}
