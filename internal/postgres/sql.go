package postgres

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// maxName is the length at which PostgreSQL cuts a name.
const maxName = 63

func ident(name string) string { return pgx.Identifier{name}.Sanitize() }

// literal relies on standard_conforming_strings, which every session sets.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// run sends statements as one message, which the server runs as one transaction.
func run(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	return conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// column returns the values of a query that selects one column of text.
func column(ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]string, error) {
	rows, _ := conn.Query(ctx, query, args...) // The rows carry the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func digest(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}

// lockKey returns the key of the advisory lock on a name. It is never negative.
func lockKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// lock takes the session's advisory lock on a name. It waits no longer than the session's lock_timeout.
func lock(ctx context.Context, conn *pgx.Conn, name string) error {
	err := run(ctx, conn, fmt.Sprintf("SELECT pg_advisory_lock(%d)", lockKey(name)))
	if hasCode(err, codeLockTimeout) {
		return conflict("another process is changing %s", name)
	}
	return err
}

// createRole returns the statements that make a role with a comment. The administrator becomes a member,
// which from PostgreSQL 16 on is not implied.
func createRole(name, comment string) []string {
	return []string{
		"CREATE ROLE " + ident(name) + " NOLOGIN",
		"GRANT " + ident(name) + " TO CURRENT_USER",
		commentOnRole(name, comment),
	}
}

func commentOnRole(name, comment string) string {
	return "COMMENT ON ROLE " + ident(name) + " IS " + literal(comment)
}

// openDatabase returns the statements that open a new database to its owner. In one transaction, they
// leave no moment at which PUBLIC can connect.
func openDatabase(name string) []string {
	return []string{
		"REVOKE ALL ON DATABASE " + ident(name) + " FROM PUBLIC",
		"ALTER DATABASE " + ident(name) + " ALLOW_CONNECTIONS true",
	}
}

// verifier returns what the server stores for an ASCII password (RFC 5802). A statement that holds the
// verifier can be logged without giving the password away.
func verifier(password string) (string, error) {
	const iterations = 4096
	salt := make([]byte, 16)
	rand.Read(salt)
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	key := func(label string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s",
		iterations, encode(salt), encode(stored[:]), encode(key("Server Key"))), nil
}
