// Package database manages a preview's PostgreSQL databases, each with its role.
//
// PostgreSQL cannot create a database and mark it in one step. So the role comes first and carries
// the marks, and the role goes last.
package database

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/report"
	"github.com/previewbot/previewbot/internal/spec"
)

// API is the PostgreSQL servers. A Ref's Project is the server's ID. Each write changes only what
// carries the marks that it was given, and is a Conflict otherwise.
type API interface {
	// Get is NotFound if neither the database nor its role exists.
	Get(ctx context.Context, ref spec.Ref) (*spec.LiveDatabase, error)
	// List returns what carries marks on one server, and is not an Alias.
	List(ctx context.Context, server string) ([]*spec.LiveDatabase, error)
	// Create makes the role with its marks and stamp, and starts to create the database. It does not wait
	// for a long copy. If the previous copy failed after its Create had returned, Create may return
	// that error and start nothing. Create is a Conflict if the database exists or is being copied.
	Create(ctx context.Context, want spec.WantedDatabase) error
	// Prepare hands a Created database to its role, sets the role's password and limit, and then stores
	// the stamp. Prepare and Drop are a Conflict if the UID or the stamp differs from live's.
	Prepare(ctx context.Context, want spec.WantedDatabase, live *spec.LiveDatabase, password string) error
	// Drop ends the database's sessions, drops the database, and then drops the role. If a Drop that fails
	// has locked the role out, the stamp's Login has changed, and is not empty.
	Drop(ctx context.Context, live *spec.LiveDatabase) error
	// SchemaChanges compares a database's schema with the schema that it had at its first Prepare.
	SchemaChanges(ctx context.Context, ref spec.Ref) ([]spec.SchemaChange, error)
}

// Component manages one preview's databases.
type Component struct {
	component.Env
	API API
	// Lost is called when a database that was ready turns out to be gone.
	Lost func()
	// HooksIdle is Ready if no hook is running or about to start.
	HooksIdle func(context.Context) component.Result
}

// Want asks for one database. The resource's role is the database's name in preview.yaml.
type Want struct {
	Database ledger.Resource
	// From is the template for a database that has yet to be made. A database that exists keeps its data.
	From string
	// Reset names the last `/preview reset`, if there was one. A database from before it is made again.
	Reset       string
	Connections int32
	// Password is the role of the secret that holds the password.
	Password string
}

// Kind implements component.Want.
func (Want) Kind() ledger.Kind { return ledger.KindDatabase }

// Resource returns the ledger's name for a database.
func Resource(ref spec.Ref, role string) ledger.Resource {
	return ledger.Resource{Kind: ledger.KindDatabase, Ref: ref, Role: role}
}

// Apply moves a database one step on. It is Ready when the role can sign in with the password.
func (c Component) Apply(ctx context.Context, want Want, password string, state *ledger.Database) component.Result {
	live, err := c.ensureCreated(ctx, want, state)
	if errors.Is(err, component.ErrForeign) {
		message := "the server has a database or a role named " + want.Database.Name + " that is not this preview's"
		err = &fault.Error{Kind: fault.Refused, Cause: fault.DatabaseRefused, Message: message}
	}
	if err != nil {
		return component.Error(err)
	}
	if live == nil || live.Stage != spec.Created {
		// If the copy has failed already, the next pass learns why.
		return component.Result{Due: c.Await(want.Database, c.Track(want.Database).WrittenAt)}
	}
	if live.Stamp.Login == "" {
		// A hook that was meant for the previous database must not sign in to this one.
		if idle := c.HooksIdle(ctx); idle.Phase != component.Ready {
			return idle
		}
	}
	wanted := c.wanted(want)
	// If the policy now spells the server differently, the new stamp takes the database over.
	wanted.Stamp.From, wanted.Stamp.Reset = live.Stamp.From, live.Stamp.Reset
	wanted.Stamp.Login = spec.Fingerprint(fmt.Sprint(password, " ", want.Connections))
	if wanted.Stamp != live.Stamp {
		if _, err = c.Intend(ctx, want.Database); err == nil {
			err = c.API.Prepare(ctx, wanted, live, password)
		}
		if err != nil {
			return component.Error(err)
		}
	}
	state.Ready, state.From = true, live.Stamp.From
	state.Cause, state.Message, state.Retry = "", "", ledger.Retry{}
	return component.Result{Phase: component.Ready}
}

func (c Component) wanted(want Want) spec.WantedDatabase {
	return spec.WantedDatabase{
		Ref: want.Database.Ref, Marks: c.Marks(want.Database.Role), Connections: want.Connections,
		Stamp: spec.DatabaseStamp{From: want.From, Reset: want.Reset, Server: want.Database.Project},
	}
}

// ensureCreated starts a copy if there is no database, or only one from before the last reset. It
// returns the database as it is after that.
func (c Component) ensureCreated(ctx context.Context, want Want, state *ledger.Database) (*spec.LiveDatabase, error) {
	r := want.Database
	live, err := c.read(ctx, r)
	exists := live != nil && live.Stage == spec.Created
	if state.Ready && component.IgnoreForeign(err) == nil && (!exists || live.Stamp.Login == "") {
		state.Ready, state.Rehearsal = false, ledger.Rehearsal{}
		c.Lost()
	}
	if err != nil {
		return nil, err
	}
	if exists && (want.Reset == "" || want.Reset == live.Stamp.Reset) {
		return live, nil
	}
	state.Ready, state.From, state.Rehearsal = false, want.From, ledger.Rehearsal{}
	if exists {
		if err := c.drop(ctx, r, live); err != nil {
			return nil, err
		}
	} else if live != nil && live.Stage == spec.Copying {
		return live, nil
	}
	if err := c.create(ctx, want, state); err != nil {
		return nil, err
	}
	return c.read(ctx, r)
}

// create remembers a failure in state. A copy can run for minutes before it fails, and the passes in
// between have no error of their own to report.
func (c Component) create(ctx context.Context, want Want, state *ledger.Database) error {
	if _, err := c.Intend(ctx, want.Database); err != nil {
		return err
	}
	state.RetryAt = time.Time{}
	err := c.API.Create(ctx, c.wanted(want))
	if err == nil {
		c.Log.LogAttrs(ctx, slog.LevelInfo, "database created", slog.String("database", want.Database.Name))
		return nil
	}
	failure := fault.Of(err)
	if failure.Kind != fault.Throttled {
		return err
	}
	state.Cause, state.Message = failure.Cause, report.Excerpt(failure.Message)
	return c.RetryLater(&state.Retry, failure.Cause, failure.Message)
}

// read returns nil if neither the database nor its role exists, and ErrForeign if they lack our marks.
func (c Component) read(ctx context.Context, r ledger.Resource) (*spec.LiveDatabase, error) {
	live, err := c.API.Get(ctx, r.Ref)
	if fault.Is(err, fault.NotFound) {
		c.NoteAbsent(r)
		return nil, nil
	}
	if err == nil {
		err = c.VerifyMarks(ctx, r, live.Marks, live.UID)
	}
	if err != nil {
		return nil, err
	}
	tracked := c.Track(r)
	tracked.Phase, tracked.UID, tracked.Operation = ledger.Present, live.UID, live.Operation
	return live, nil
}

func (c Component) drop(ctx context.Context, r ledger.Resource, live *spec.LiveDatabase) error {
	if _, err := c.Intend(ctx, r); err != nil {
		return err
	}
	if err := fault.Ignore(c.API.Drop(ctx, live), fault.NotFound); err != nil {
		return err
	}
	c.NoteAbsent(r)
	c.Log.LogAttrs(ctx, slog.LevelInfo, "database dropped", slog.String("database", r.Name))
	return nil
}

func (c Component) watch(ctx context.Context, r ledger.Resource) (*spec.LiveDatabase, component.Result) {
	live, err := c.read(ctx, r)
	switch {
	case component.IgnoreForeign(err) != nil:
		return nil, component.Error(err)
	case live == nil, live.Alias:
		return nil, component.Result{Phase: component.Gone}
	case live.Stage == spec.Copying:
		return live, component.Result{Due: c.Await(r, r.WrittenAt)}
	default:
		return live, component.Result{}
	}
}

// Observe implements component.Component.
func (c Component) Observe(ctx context.Context, r ledger.Resource) component.Result {
	_, result := c.watch(ctx, r)
	return result
}

// Remove lets a copy end, and then drops the database and its role.
func (c Component) Remove(ctx context.Context, r ledger.Resource) component.Result {
	live, result := c.watch(ctx, r)
	if live == nil || live.Stage == spec.Copying {
		return result
	}
	if err := c.drop(ctx, r, live); err != nil {
		return component.Error(err)
	}
	return component.Result{Phase: component.Gone}
}

// Listing finds the previews' databases on one server.
func Listing(api API, server string) component.Listing {
	list := func(ctx context.Context) (found []component.Marked, _ error) {
		lives, err := api.List(ctx, server)
		for _, live := range lives {
			r := Resource(live.Ref, live.Marks.Service)
			r.UID = live.UID
			found = append(found, component.Marked{Resource: r, Marks: live.Marks})
		}
		return found, err
	}
	return component.Listing{Kind: ledger.KindDatabase, List: list, Watched: true, Server: server}
}
