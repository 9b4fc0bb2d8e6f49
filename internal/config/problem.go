package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// MaxProblems is how many problems one call reports. When there are more, one
// last Problem says that some were left out.
const MaxProblems = 50

// maxFound is how many problems are collected. Later problems are ignored.
const maxFound = 1000

// maxQuoted is how many characters of the author's text an error message may quote.
const maxQuoted = 80

// Problem is one mistake in a file. Line and Column count from 1. Cause is a
// single line that may quote the author briefly, so escape it for display.
type Problem struct {
	File         string
	Line, Column int
	Cause        string
}

// String returns FILE:LINE:COLUMN: cause.
func (p Problem) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Cause)
}

// Problems is every mistake found in a file, in file order.
type Problems []Problem

// Error returns one line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

type position struct{ line, column int }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.line, q.line), cmp.Compare(p.column, q.column))
}

// problemList collects the problems of one file.
type problemList struct {
	file     string
	problems Problems
}

func (f *problemList) full() bool { return len(f.problems) >= maxFound }

func (f *problemList) add(at position, format string, args ...any) {
	if f.full() {
		return
	}
	f.problems = append(f.problems, Problem{f.file, max(at.line, 1), max(at.column, 1), fmt.Sprintf(format, args...)})
}

// err returns nil or Problems. A mistake inside a YAML anchor is found once for each alias, so err
// removes duplicates.
func (f *problemList) err() error {
	if len(f.problems) == 0 {
		return nil
	}
	slices.SortFunc(f.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), strings.Compare(a.Cause, b.Cause))
	})
	all := slices.Compact(f.problems)
	if len(all) <= MaxProblems {
		return all
	}
	rest := all[MaxProblems]
	rest.Cause = fmt.Sprintf("at least %d more from here on; fix the first %d problems to see them",
		len(all)-MaxProblems, MaxProblems)
	return append(slices.Clone(all[:MaxProblems]), rest)
}

// quote makes the author's text short and printable, in quotes.
func quote(text string) string {
	count := 0
	for i := range text {
		if count == maxQuoted {
			return strconv.Quote(text[:i] + "…")
		}
		count++
	}
	return strconv.Quote(text)
}

// shorten is like quote, but it adds no quotation marks. It does not change a valid name.
func shorten(text string) string {
	quoted := quote(text)
	return quoted[1 : len(quoted)-1]
}

// closest returns the candidate that the author probably meant by word, or "" if none is close.
func closest(word string, candidates []string) string {
	if len(word) > maxQuoted {
		return ""
	}
	best, least := "", 3
	word = normalizeKey(word)
	for _, candidate := range candidates {
		plain := normalizeKey(candidate)
		distance := levenshtein.ComputeDistance(word, plain)
		near := 2*distance <= len(word)
		if !near || distance > 2 {
			// Also accept a longer or shorter form, such as "environment" for "env" or "mem" for "memory".
			isPrefix := strings.HasPrefix(word, plain) || strings.HasPrefix(plain, word)
			near = isPrefix && min(len(word), len(plain)) >= 3
			distance = 2
		}
		if near && distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// normalizeKey makes min_instances, min-instances and minInstances equal.
func normalizeKey(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

// suggest returns advice that names the closest candidate. If none is close, it lists all candidates.
func suggest(word string, candidates []string) string {
	if best := closest(word, candidates); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use " + oneOf(candidates)
}

// oneOf returns "a, b or c".
func oneOf(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
