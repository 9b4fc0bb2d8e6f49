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

// excerptRule is the line above and below buildx's excerpt of the Dockerfile.
const excerptRule = "--------------------"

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

// failedInstruction shortens a buildx log to the output of the failed instruction and the final error. It leaves out
// the other stages, and the summary, which quotes the whole instruction.
//
// If no instruction is marked as failed, the summary's excerpt of the Dockerfile takes the place of the output. That
// happens when the Dockerfile does not parse, and when buildx shows the failed instruction as CANCELED.
//
// A log with no final error from buildx is returned whole.
func failedInstruction(lines []string) []string {
	end := slices.IndexFunc(lines, buildxError.MatchString)
	if end < 0 {
		return lines
	}
	failed := slices.IndexFunc(lines[:end], isInstructionFailure)
	if failed < 0 {
		return slices.Concat(dockerfileExcerpt(lines[:end]), lines[end:end+1])
	}
	number := instructionError.FindStringSubmatch(lines[failed])[1]
	var kept []string
	for _, line := range lines[:end] {
		if text, ok := strings.CutPrefix(line, number); ok && !instructionError.MatchString(line) {
			kept = append(kept, text)
		}
	}
	return append(kept, lines[end])
}

// dockerfileExcerpt returns the lines in which buildx quotes the Dockerfile, with the position above them.
func dockerfileExcerpt(lines []string) []string {
	rule := slices.Index(lines, excerptRule)
	if rule < 1 {
		return nil
	}
	return lines[rule-1:]
}

// isInstructionFailure ignores the cache importer. A first build has no cache, and buildx logs that as an error.
func isInstructionFailure(line string) bool {
	return instructionError.MatchString(line) && !strings.Contains(line, "cache importer")
}
