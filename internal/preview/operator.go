package preview

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/control"
	"github.com/previewbot/previewbot/internal/preview/plan"
)

// The operator's commands run passes in a process of their own, whose settings
// may be anything. Such a process deploys only under the server's settings.
// Under other settings it only removes, which needs nothing but the record.

// serverFollowsIn is when a record is due again after a pass that only removed.
// That pass ignored whatever else the record was woken for.
const serverFollowsIn = 5 * time.Second

var errOtherSettings = errors.New("this command's settings differ from the server's")

// AnnounceSettings stores which settings the server runs under. A failure is only
// logged, because the next pass or sweep tries again.
func (m *Manager) AnnounceSettings(ctx context.Context) {
	if m.Operator {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	err := m.Ledger.SetServerSettings(ctx, m.Announcement())
	if m.announced.Store(err == nil); err != nil {
		m.Log.LogAttrs(ctx, slog.LevelWarn, "could not store the server's settings", slog.Any("error", err))
	}
}

// MayDeploy reports whether this process is the server, or has its settings.
func (m *Manager) MayDeploy(ctx context.Context) (bool, error) {
	if !m.Operator {
		return true, nil
	}
	server, err := m.Ledger.ServerSettings(ctx)
	beforeSetup := plan.Settings{Identity: m.Identity}
	return server == m.Announcement() || server == beforeSetup.Announcement(), err
}

// wantsRemoval reports whether a process that may not deploy has work on a record.
func wantsRemoval(record *ledger.Record) bool {
	return record.Inbox.Has(ledger.VerbDestroy) || record.Verdict.Reason.Removes() || record.Key.IsRepository()
}

// removeOnly carries out a destroy command and a teardown. It reads nothing from
// GitHub, and decides nothing that depends on the settings.
func (p *pass) removeOnly(ctx context.Context) (result component.Result) {
	rec := &p.rec
	if wantsRemoval(rec) {
		control.ApplyDestroy(rec, p.clock.Now())
		if !rec.Verdict.Reason.Removes() {
			rec.Verdict = ledger.Verdict{Reason: ledger.Stopped}
		}
		result = p.engine.TearDown(ctx)
	}
	result.DueAt(p.clock.In(serverFollowsIn))
	return result
}
