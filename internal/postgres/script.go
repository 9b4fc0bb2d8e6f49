package postgres

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine is also PostgreSQL's limit for one row of COPY.
	maxLine = 1 << 30
	maxMask = 16 << 20

	dumpHeader = "-- PostgreSQL database dump"
	dumpFooter = "-- PostgreSQL database dump complete"
)

var (
	// notPortable matches the statements of a dump that name the source's roles, or that need rights or a version
	// that only the source has.
	notPortable = regexp.MustCompile(`^(ALTER .* OWNER TO |GRANT |REVOKE |ALTER DEFAULT PRIVILEGES |` +
		`SET SESSION AUTHORIZATION |COMMENT ON EXTENSION |SET transaction_timeout |SET default_tablespace ).*;$`)
	otherDatabase = regexp.MustCompile(`^(\\c(onnect)? |(CREATE|DROP) DATABASE |CREATE ROLE )`)
	startsData    = regexp.MustCompile(`(?i)^COPY .* FROM stdin\b.*;`)
	dollarQuote   = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)
)

// decoded drops a byte order mark, and turns UTF-16 into UTF-8.
func decoded(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// readMask returns "" for no path. A mask that does nothing is a mistake that would publish real data.
func readMask(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(decoded(file), maxMask+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxMask {
		return "", fmt.Errorf("the mask %s is larger than %d MiB", path, maxMask>>20)
	}
	mask := strings.ReplaceAll(string(text), "\r\n", "\n")
	var s script
	for line := range strings.Lines(mask) {
		s.scan([]byte(line))
	}
	switch {
	case strings.ContainsRune(mask, 0):
		return "", fmt.Errorf("the mask %s is not text", path)
	case !s.hasStatement:
		return "", fmt.Errorf("the mask %s has no statement", path)
	}
	return mask, nil
}

// script follows SQL line by line, just enough to tell a statement's start from data, a string or a comment.
type script struct {
	// closer ends the string, the quoted name or the comment that is open.
	closer string
	// escapes means that the open string is an E'...' string.
	escapes bool
	// midStatement means that a statement lacks its semicolon, and inData that the rows of a COPY follow.
	midStatement, inData bool
	hasStatement         bool
}

func (s *script) atStart() bool { return s.closer == "" && !s.midStatement && !s.inData }

func (s *script) scan(line []byte) {
	if s.inData {
		s.inData = string(bytes.TrimRight(line, "\r\n")) != `\.`
		return
	}
	s.inData = s.atStart() && startsData.Match(line)
	for i := 0; i < len(line); i++ {
		rest := line[i:]
		switch c := line[i]; {
		case s.closer != "" && s.escapes && (c == '\\' || bytes.HasPrefix(rest, []byte("''"))):
			i++
		case s.closer != "":
			if bytes.HasPrefix(rest, []byte(s.closer)) {
				i, s.closer, s.escapes = i+len(s.closer)-1, "", false
			}
		case c == '\\', bytes.HasPrefix(rest, []byte("--")): // The rest is a psql command or a comment.
			s.hasStatement = s.hasStatement || c == '\\'
			return
		case bytes.HasPrefix(rest, []byte("/*")):
			i, s.closer = i+1, "*/"
		case c == '\'' || c == '"':
			s.closer, s.escapes = string(c), c == '\'' && i > 0 && line[i-1]|0x20 == 'e'
		case c == '$' && (i == 0 || !isWordByte(line[i-1])) && dollarQuote.Match(rest):
			s.closer = string(dollarQuote.Find(rest))
			i += len(s.closer) - 1
		case c == ';':
			s.midStatement = false
		case c > ' ':
			s.midStatement, s.hasStatement = true, true
		}
	}
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// copyPortable copies a dump, with an empty line for each statement that is not portable. So psql's line
// numbers are the file's. It fails for a dump that was cut short, which psql would load without complaint.
func copyPortable(to io.Writer, from io.Reader) error {
	in, out := bufio.NewScanner(decoded(from)), bufio.NewWriterSize(to, 64<<10)
	in.Buffer(make([]byte, 64<<10), maxLine)
	in.Split(splitLines)
	var s script
	var crlf, unfinished bool
	for number := 1; in.Scan(); number++ {
		line := bytes.TrimSuffix(in.Bytes(), []byte("\n"))
		// In a file with plain line ends, a carriage return is part of a string.
		if crlf = crlf || number == 1 && bytes.HasSuffix(line, []byte("\r")); crlf {
			line = bytes.TrimSuffix(line, []byte("\r"))
		}
		atStart := s.atStart()
		s.scan(line)
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return errors.New("the dump is neither plain SQL nor in pg_dump's custom format")
		case !atStart:
		case otherDatabase.Match(line):
			return fmt.Errorf("line %d of the dump creates a role, or names a database; "+
				"dump one database with pg_dump, without --create", number)
		case string(line) == dumpHeader, string(line) == dumpFooter:
			unfinished = string(line) == dumpHeader
		case string(line) == "CREATE SCHEMA public;":
			line = []byte("CREATE SCHEMA IF NOT EXISTS public;")
		case s.atStart() && notPortable.Match(line):
			line = nil
		}
		_, _ = out.Write(line) // WriteByte returns the error too.
		if err := out.WriteByte('\n'); err != nil {
			return err
		}
	}
	switch {
	case in.Err() != nil:
		return fmt.Errorf("read the dump: %w", in.Err())
	case unfinished || s.inData:
		return errors.New("the dump is cut short; make it again")
	case !s.hasStatement:
		return errors.New("the dump is empty")
	}
	return out.Flush()
}

// splitLines is bufio.ScanLines, but keeps each line's end.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	advance, _, err := bufio.ScanLines(data, atEOF)
	if advance == 0 {
		return 0, nil, err
	}
	return advance, data[:advance], err
}
