package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/previewbot/previewbot/internal/fault"
)

// PostgreSQL's error codes, and classes of codes.
const (
	classConnection    = "08"
	classSignIn        = "28"
	classResources     = "53"
	classShutdown      = "57P"
	codeUnique         = "23505"
	codeDependents     = "2BP01"
	codeNoDatabase     = "3D000"
	codeDeadlock       = "40P01"
	codeDenied         = "42501"
	codeRoleExists     = "42710"
	codeDatabaseExists = "42P04"
	codeNotAccepting   = "55000"
	codeInUse          = "55006"
	codeLockTimeout    = "55P03"
	// codeInternal is also the code of "tuple concurrently updated".
	codeInternal = "XX000"
)

// hasCode reports whether the server sent err with one of the codes, or with a code in one of the classes.
func hasCode(err error, codes ...string) bool {
	sent, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(sent.Code, code) })
}

func failure(kind fault.Kind, cause fault.Cause, format string, args ...any) *fault.Error {
	return &fault.Error{Kind: kind, Cause: cause, Message: fmt.Sprintf(format, args...)}
}

func refused(format string, args ...any) error {
	return failure(fault.Refused, fault.DatabaseRefused, format, args...)
}

func conflict(format string, args ...any) error {
	return failure(fault.Conflict, fault.Unknown, format, args...)
}

// classify gives an error its kind and cause. lost is the kind for a connection that failed: Throttled
// if nothing can have been written, and Transient otherwise.
func (s *server) classify(err error, lost fault.Kind) error {
	if err == nil {
		return nil
	}
	if classified, ok := errors.AsType[*fault.Error](err); ok {
		return classified
	}
	sent, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok, hasCode(err, classConnection, classShutdown):
		reason := strings.Join(strings.Fields(err.Error()), " ")
		return failure(lost, fault.DatabaseDown, "the database server %s does not answer: %s", s.ID(), reason)
	case hasCode(err, classResources):
		return failure(fault.Throttled, fault.DatabaseFull, "the database server %s is full: %s", s.ID(), sent.Message)
	case hasCode(err, classSignIn):
		return refused("the database server %s does not let the bot sign in: %s", s.ID(), sent.Message)
	case hasCode(err, codeDenied):
		return refused("the database server %s refuses the bot, whose user needs CREATEDB and CREATEROLE: %s",
			s.ID(), sent.Message)
	case hasCode(err, codeDatabaseExists, codeRoleExists, codeUnique):
		return conflict("%s", sent.Message)
	default:
		return failure(fault.Transient, fault.Unavailable, "the database server %s says: %s", s.ID(), sent.Message)
	}
}
