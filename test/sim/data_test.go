package sim

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// This file has the checks on a preview's own database and secrets.

// getsDatabase reports whether a config gives a pull request a database.
func (w *world) getsDatabase(p *pull, config configKind) bool {
	return config.hasDatabase() && (!p.Fork || w.rules.forkDatabases)
}

// migrates reports whether a config has a migration that a pull request may run.
func (w *world) migrates(p *pull, config configKind) bool {
	return config.hasHooks() && !p.Fork || w.getsDatabase(p, config)
}

func (w *world) checkMayCreateDatabase(want spec.WantedDatabase) {
	p := w.github.pull(keyOf(want.Marks))
	w.checkWriter(p, "a database")
	approved := slices.ContainsFunc(p.history, func(c *commit) bool { return c.approved })
	if p.Fork && (want.Stamp.From != "" || !w.rules.forkDatabases || !approved) {
		w.violate(5, "fork %v gets a clone, or a database that nobody allowed: %+v", p.key, want)
	}
}

// readsTrustedSecret reports whether any of the secrets is not one that was made for a fork.
func readsTrustedSecret(secrets []string) bool {
	return slices.ContainsFunc(secrets, func(name string) bool { return !strings.HasPrefix(name, spec.ForkSecretPrefix) })
}

func (w *world) checkMayRunHook(p *pull, want spec.WantedJob) {
	if !p.Fork {
		return
	}
	fillsDatabase := w.rules.forkDatabases && (want.Stamp.Hook == spec.Migrate || want.Stamp.Hook == spec.Seed)
	privileged := want.Spec.Account != forkAccount || readsTrustedSecret(want.Spec.Secrets())
	if !fillsDatabase || privileged || !w.github.commits[digestCommit(want.Spec.Image)].approved {
		w.violate(5, "fork %v runs the hook %s", p.key, want.Stamp.Hook)
	}
}

// checkMayDrop checks a drop when the request is sent. A database that was never prepared has no data to lose.
func (w *world) checkMayDrop(read *spec.LiveDatabase) {
	d := w.cloud.database(read.Name)
	if d == nil || d.Marks.App != app || read.UID == "" || d.UID != read.UID || d.Stamp.Login == "" {
		return
	}
	p := w.github.pull(keyOf(d.Marks))
	unwantedAt, current := w.lastReason(p, databaseRole)
	// A removal that has begun goes on after a reopen, if the preview waits in line or its config is not found.
	record := w.storage.record(p.key)
	notRevived := record != nil && (record.Verdict.Reason == ledger.AtCap || record.Verdict.Reason == ledger.NoConfig)
	leftOver := unwantedAt >= d.made && notRevived
	if !w.current.process.dead && !current && !leftOver && len(p.resets) == 0 {
		w.violate(14, "%s is dropped with no current reason", d.Name)
	}
}

// fill applies migrate or seed to the database that the hook can reach at this moment.
func (c *cloud) fill(p *pull, want spec.WantedJob) fault.Cause {
	d := c.signIn(p, want.Spec.Env)
	switch {
	case d == nil:
		return fault.HookFailed
	case want.Stamp.Hook == spec.Migrate:
		d.migratedFor = want.Stamp.Commit
	case d.migratedFor == "":
		c.violate(14, "%s is seeded before it is migrated", d.Name)
	case d.seeded && !d.seedForgotten:
		c.violate(14, "%s is seeded twice", d.Name)
	default:
		d.seeded, d.seedForgotten = true, false
	}
	return fault.Unknown
}

// checkData checks the database and the secrets of a preview that is ready.
func (w *world) checkData(p *pull, held ownedResources) {
	config := w.github.commits[p.Head].config
	wantSecrets, wantDatabases := 0, 0
	if w.getsDatabase(p, config) {
		wantSecrets, wantDatabases = 3, 1
	} else if config.generatesSecret() {
		wantSecrets = 1
	}
	keepsOldTeardown := p.hadHooks && !config.hasHooks()
	if held.databases != wantDatabases || held.ownSecrets != wantSecrets && !keepsOldTeardown {
		w.violate(7, "%v is ready with config %d and has %+v", p.key, config, held)
	}
	for _, s := range held.services {
		if s.serving == nil || s.live.Marks.Service != "backend" || wantSecrets == 0 {
			continue
		}
		for _, name := range s.serving.Spec.Secrets() {
			if !w.cloud.mayRead(s.serving.Spec.Account, name) {
				w.violate(14, "%s is ready and cannot read a secret", s.name)
			}
		}
		if now := w.cloud.valuesOf(s.serving); s.values != now {
			w.violate(14, "%s started with the secrets %q, which are now %q", s.name, s.values, now)
		}
		switch d := w.cloud.signIn(p, s.serving.Spec.Env); {
		case wantDatabases == 0:
		case d == nil:
			w.violate(14, "%s is ready and cannot sign in to its database", s.name)
		case d.migratedFor != p.Head || !d.seeded:
			w.violate(14, "%v is ready at %.7s, and its database holds %+v", p.key, p.Head, d.contents)
		}
	}
}

// valuesOf returns the values of its own secrets that a revision would read if it started now.
func (c *cloud) valuesOf(revision *spec.Wanted) (values string) {
	for _, variable := range revision.Spec.Env {
		values += c.valueOf(variable.Secret)
	}
	return values
}

// checkPublic checks a text that people can read. The name of an own secret is as good as its value.
func (w *world) checkPublic(what, text string) {
	for _, prefix := range []string{valuePrefix, spec.OwnSecretPrefix, spec.ForkSecretPrefix} {
		if i := strings.Index(text, prefix); w.rules.database && i >= 0 {
			w.violate(15, "%s shows a secret's value or name: %s", what, text[max(0, i-150):])
		}
	}
}

func (w *world) checkStored(body []byte) {
	if w.rules.database && strings.Contains(string(body), valuePrefix) {
		w.violate(15, "the ledger holds a secret's value: %s", body)
	}
}

// checkRecordHoldsNoValue covers the schedules whose ledger skips JSON.
func (w *world) checkRecordHoldsNoValue(p *pull) {
	if !p.hadSecret {
		return
	}
	body, err := json.Marshal(w.storage.record(p.key))
	if err != nil {
		panic(err)
	}
	w.checkStored(body)
}

// logChecker receives the bot's log.
type logChecker struct{ *world }

func (l logChecker) Write(line []byte) (int, error) {
	l.checkPublic("the log", string(line))
	return len(line), nil
}
