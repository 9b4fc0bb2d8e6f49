package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// applicationID tells a ledger from other programs' databases: "PVBT".
	applicationID = 0x50564254
	schemaVersion = 1
	schema        = `
		CREATE TABLE documents (
			id       TEXT NOT NULL PRIMARY KEY,
			grp      TEXT NOT NULL,
			expires  INTEGER, -- Unix microseconds; NULL means never
			version  TEXT NOT NULL,
			body     TEXT NOT NULL
		) STRICT;
		CREATE INDEX documents_by_group ON documents (grp, id);
		CREATE INDEX documents_by_expiry ON documents (expires) WHERE expires IS NOT NULL;`

	// busyTimeout bounds the wait for another process's lock. It is less than a
	// webhook's patience, so that the refusal names the lock.
	busyTimeout = 6 * time.Second
	maxReaders  = 4
)

// Open opens the ledger at path, and makes the file and its folder, for their
// owner only, if they are missing. Any number of processes may do so at once.
// A file that holds anything else, or a newer schema, is refused and left as
// it is.
func Open(ctx context.Context, path string) (*Backend, error) {
	absolute, err := filepath.Abs(path)
	if path == "" {
		err = errors.New("the path is empty")
	}
	b := &Backend{Log: slog.New(slog.DiscardHandler), path: absolute, turn: make(chan struct{}, 1)}
	if err == nil {
		b.file, err = open(ctx, b.path)
	}
	if err != nil {
		return nil, fmt.Errorf("open the SQLite ledger %q: %w", path, err)
	}
	return b, nil
}

func open(ctx context.Context, path string) (*file, error) {
	if err := create(path); err != nil {
		return nil, err
	}
	writer, err := pool(path, 1)
	if err != nil {
		return nil, err
	}
	if err := prepare(ctx, writer); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	readers, err := pool(path, maxReaders+1) // One is the anchor.
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	f := &file{writer: writer, readers: readers}
	if err := f.attach(ctx, path); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// create makes the file before SQLite can, which would let everyone read it.
// It never opens a file that exists: closing that would drop the locks that
// SQLite holds on it for this process.
func create(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return errors.New("the path is a folder; name a file in it")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// pool returns up to size connections to the file at an absolute path. Each
// is made when it is first needed.
func pool(path string, size int) (*sql.DB, error) {
	uri := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: url.Values{
			"_busy_timeout": {fmt.Sprint(busyTimeout.Milliseconds())},
			"_synchronous":  {"FULL"},
			"_txlock":       {"immediate"},
		}.Encode(),
	}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db, nil
}

// prepare makes the database a ledger in WAL mode. It takes no write lock on
// one that already is.
func prepare(ctx context.Context, db *sql.DB) error {
	empty, err := inspect(db.QueryRowContext(ctx, inspectQuery))
	if err != nil {
		return err
	}
	if err := enableWAL(ctx, db); err != nil {
		return err
	}
	if !empty {
		return nil
	}
	return transact(ctx, db, func(tx *sql.Tx) error {
		// Another process may have got the write lock first.
		if empty, err := inspect(tx.QueryRowContext(ctx, inspectQuery)); err != nil || !empty {
			return err
		}
		_, err := tx.ExecContext(ctx, fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d;",
			schema, applicationID, schemaVersion))
		return err
	})
}

const inspectQuery = `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
	FROM pragma_application_id, pragma_user_version`

// inspect reads the row of inspectQuery. It fails unless the database is empty
// or a ledger that this program understands.
func inspect(row *sql.Row) (empty bool, err error) {
	var application, version, objects int
	err = row.Scan(&application, &version, &objects)
	switch {
	case hasCode(err, sqlite3.SQLITE_NOTADB):
		return false, errors.New("the file is not a SQLite database; choose another path")
	case err != nil:
		return false, err
	case application == 0 && version == 0 && objects == 0:
		return true, nil
	case application != applicationID:
		return false, errors.New("the file is another program's database; choose another path")
	case version > schemaVersion:
		return false, fmt.Errorf(
			"its schema is version %d, newer than this program's %d; upgrade the bot",
			version,
			schemaVersion,
		)
	}
	return false, nil
}

// enableWAL waits for the lock itself: when two processes change the journal
// mode at once, SQLite fails one of them without its busy timeout.
func enableWAL(ctx context.Context, db *sql.DB) error {
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(2 * time.Millisecond) {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if !hasCode(err, sqlite3.SQLITE_BUSY) || time.Now().After(deadline) {
			return err
		}
	}
}

// transact runs do under the write lock, and commits unless it fails.
func transact(ctx context.Context, db *sql.DB, do func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // SQLite has often rolled back already, and err says why.
		return err
	}
	return tx.Commit()
}

// hasCode reports whether err has the primary result code.
func hasCode(err error, code int) bool {
	failure, ok := errors.AsType[*driver.Error](err)
	return ok && failure.Code()&0xff == code
}
