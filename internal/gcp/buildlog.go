package gcp

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// buildLogEntries is how much of a build's log is searched for its failure.
// Stages that run in parallel, and buildx's summary, come after the error.
const buildLogEntries = 500

var (
	// stepPrefix is what Cloud Build puts before each line of a step.
	stepPrefix = regexp.MustCompile(`^Step #\d+( - "[^"]*")?:( |$)`)
	// instructionError is buildx's line for a failed instruction. An instruction's
	// own output has a time after the number, so it never matches.
	instructionError = regexp.MustCompile(`^(#\d+ )ERROR: `)
	// buildxError is buildx's last line.
	buildxError = regexp.MustCompile(`^(ERROR|error): failed to (build|solve): `)
)

// BuildTail returns the last entries that explain a build's failure, oldest first.
func (l *Logs) BuildTail(ctx context.Context, project, id string, entries int) ([]string, error) {
	filter := fmt.Sprintf(`resource.type="build" resource.labels.build_id=%q`, id)
	lines, err := l.tail(ctx, project, buildLogEntries, filter)
	for i, line := range lines {
		lines[i] = stepPrefix.ReplaceAllString(line, "")
	}
	lines = failedInstruction(lines)
	return lines[max(0, len(lines)-entries):], err
}

// failedInstruction keeps, of a buildx log, the output of the instruction that
// failed and the final error. It leaves out the other stages, and the summary,
// which quotes the whole instruction. Any other log is returned whole.
func failedInstruction(lines []string) []string {
	end := slices.IndexFunc(lines, buildxError.MatchString)
	if end < 0 {
		return lines
	}
	var number string
	for _, line := range lines[:end] {
		// A first build has no cache to import, which is logged as an error.
		if match := instructionError.FindStringSubmatch(line); match != nil && !strings.Contains(line, "cache importer") {
			number = match[1]
			break
		}
	}
	if number == "" {
		return lines[:end+1]
	}
	var kept []string
	for _, line := range lines[:end] {
		if text, ok := strings.CutPrefix(line, number); ok && !instructionError.MatchString(line) {
			kept = append(kept, text)
		}
	}
	return append(kept, lines[end])
}
