package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// blockerInterval is how long a preview's transaction may hold up runPastPreviews.
const blockerInterval = 250 * time.Millisecond

// runPastPreviews is run, but ends each transaction of a preview that holds up the statements. The statements
// keep their place in the queue for a lock meanwhile, so the preview cannot take that lock again.
func (s *server) runPastPreviews(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	watching, stop := context.WithCancel(ctx)
	watched, pid := make(chan error), conn.PgConn().PID()
	go func() { watched <- s.watchBlockers(watching, namesIn(conn).home, pid) }()
	err := run(ctx, conn, append([]string{"SET LOCAL lock_timeout = '3s'"}, statements...)...)
	stop()
	if cause := <-watched; hasCode(err, codeLockTimeout) && cause != nil && !errors.Is(cause, context.Canceled) {
		return fmt.Errorf("end the transactions that hold up a drop: %w", cause)
	}
	return err
}

// watchBlockers runs until ctx ends. It makes no connection for statements that end at once.
func (s *server) watchBlockers(ctx context.Context, home string, pid uint32) error {
	waited := func() bool {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(blockerInterval):
			return true
		}
	}
	if !waited() {
		return nil
	}
	return s.inside(ctx, home, func(conn *pgx.Conn) error {
		for {
			if err := s.endBlockers(ctx, conn, pid); err != nil || !waited() {
				return err
			}
		}
	})
}

// endBlockers ends the sessions and the prepared transactions for which a session waits, if they are those of
// this administrator's previews.
func (s *server) endBlockers(ctx context.Context, conn *pgx.Conn, pid uint32) error {
	previews := "WITH previews AS (" + previewRoles() + " AND pg_has_role(oid, 'USAGE')) "
	_, err := conn.Exec(ctx, previews+`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE pid = ANY (pg_blocking_pids($1)) AND usesysid IN (SELECT oid FROM previews)`, pid)
	if err != nil {
		return err
	}
	// A prepared transaction has no pid. Its lock on its own id leads to its other locks.
	owners, err := column(ctx, conn, previews+`, locks AS MATERIALIZED (SELECT *,
			ROW(locktype, database, relation, transactionid, classid, objid)::text AS target FROM pg_locks)
		SELECT DISTINCT owner FROM pg_prepared_xacts
		JOIN locks own ON own.transactionid = transaction AND own.granted
		JOIN locks held ON held.virtualtransaction = own.virtualtransaction AND held.pid IS NULL
		JOIN locks awaited ON awaited.target = held.target AND awaited.pid = $1 AND NOT awaited.granted
		WHERE owner IN (SELECT rolname FROM previews)`, pid)
	for _, owner := range owners {
		if err := s.rollBackPrepared(ctx, conn, owner); err != nil {
			return err
		}
	}
	return err
}
