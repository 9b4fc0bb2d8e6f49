package operator

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/driver"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/control"
)

// Console makes an operator's changes. Each is first stored in the ledger, so
// it stands even if the command is interrupted.
type Console struct {
	Ledger *ledger.Ledger
	// Work is nil with only the ledger's settings, which leaves acting to the server.
	Work *driver.Work
	Out  io.Writer
}

const (
	nothingLeft   = "Nothing is left."
	noSettings    = "This command has only the ledger's settings"
	noServer      = "No server has stored its settings in this ledger yet"
	otherSettings = "This command's App, owners, project, region, accounts, names, URLs, gateway or policy " +
		"differ from the server's"
)

// Redeploy starts a new attempt at a pull request's head, and follows it. It
// fails unless the preview becomes ready.
func (c Console) Redeploy(ctx context.Context, target string) error {
	record, err := FindToChange(ctx, c.Ledger, target)
	if err != nil {
		return err
	}
	if record.Verdict.Reason.Final() {
		return fmt.Errorf("%s cannot be redeployed. %s", nameOf(&record), control.ViewOf(&record).Verdict())
	}
	cannotAct, err := c.cannotActReason(ctx)
	if err != nil {
		return err
	}
	id, err := c.submit(ctx, ledger.VerbRedeploy, record)
	if err != nil {
		return err
	}
	if cannotAct != "" {
		return c.leaveToSweep(cannotAct)
	}
	return c.follow(ctx, []ledger.Key{record.Key}, func(r *ledger.Record) (bool, error) {
		reason := r.Verdict.Reason
		// A pass applies no command in a repository that it may not act on.
		outOfReach := reason == ledger.NotOwner || reason == ledger.Uninstalled
		switch {
		case !slices.Contains(r.Controls.Done, id) && !outOfReach:
			return false, nil
		case reason != ledger.Deploy || r.State == ledger.Failed:
			return true, fmt.Errorf("%s is not ready", nameOf(r))
		default:
			return r.State == ledger.Ready, nil
		}
	})
}

// Destroy removes a preview, and follows it until it owns nothing. It fails if
// the teardown hook is given up. Asking again then clears that notice.
func (c Console) Destroy(ctx context.Context, record ledger.Record) error {
	result := nothingLeft
	if record.Hooks.Left != nil && !record.Owns() {
		result = "The notice is cleared. The teardown hook was not run again, " +
			"so what it was to remove is left unless you removed it."
	}
	if err := c.destroy(ctx, record); err != nil {
		return err
	}
	return c.printResult(result)
}

func leftover(record *ledger.Record) error {
	if record.Hooks.Left == nil {
		return nil
	}
	return fmt.Errorf("the teardown hook of %s was given up. %s",
		nameOf(record), control.ViewOf(record).LeftoverAdvice())
}

// destroy stores the command and, if this process can work, follows the teardowns.
func (c Console) destroy(ctx context.Context, records ...ledger.Record) error {
	id, err := c.submit(ctx, ledger.VerbDestroy, records...)
	if err != nil || c.Work == nil {
		return err
	}
	return c.follow(ctx, keysOf(records), func(r *ledger.Record) (bool, error) {
		removes := r.Verdict.Reason.Removes()
		if !removes && slices.Contains(r.Controls.Done, id) {
			return true, fmt.Errorf("a push or a command has brought %s back", nameOf(r))
		}
		return removes && !r.Owns(), leftover(r)
	})
}

func keysOf(records []ledger.Record) (keys []ledger.Key) {
	for i := range records {
		keys = append(keys, records[i].Key)
	}
	return keys
}

// printResult prints the result, unless the work was left to the server.
func (c Console) printResult(result string) error {
	if c.Work == nil {
		return c.leaveToSweep(noSettings)
	}
	_, err := fmt.Fprintln(c.Out, result)
	return err
}

// DestroyAll is Destroy for every preview that exists or is on its way, if
// confirm agrees to their number. It then removes the repositories' build
// caches. It reports earlier notices, and clears none.
func (c Console) DestroyAll(ctx context.Context, confirm func(previews int) error) error {
	result, unlisted := c.adoptAll(ctx)
	records, unread := listToChange(ctx, c.Ledger)
	if unread != nil && !errors.Is(unread, ledger.ErrUnreadable) {
		return unread
	}
	caches := withCaches(records)
	gone := func(r ledger.Record) bool {
		empty := !r.Owns() && len(r.Inbox.Found) == 0
		return r.Key.IsRepository() || r.Verdict.Reason.Removes() && empty
	}
	remaining := errors.Join(unread, unlisted)
	for i := range records {
		if gone(records[i]) {
			remaining = errors.Join(remaining, leftover(&records[i]))
		}
	}
	records = slices.DeleteFunc(records, gone)
	if err := WriteTable(c.Out, Previews(records)); err != nil || len(records)+len(caches) == 0 {
		return errors.Join(remaining, err)
	}
	if len(caches) > 0 {
		if _, err := fmt.Fprintf(c.Out, "Repositories with a build cache: %d.\n", len(caches)); err != nil {
			return err
		}
	}
	if err := confirm(len(records)); err != nil {
		return err
	}
	// The command is stored first, so that it stands if the wait is interrupted.
	if _, err := c.submit(ctx, ledger.VerbDestroy, caches...); err != nil {
		return err
	}
	if err := errors.Join(c.destroy(ctx, records...), c.destroyCaches(ctx)); err != nil {
		return errors.Join(remaining, err)
	}
	if remaining != nil {
		return errors.Join(remaining, c.printResult("Those previews are gone."))
	}
	return c.printResult(result)
}

// adoptAll records every resource with our marks, in case the ledger was lost. It
// prints the services that this App cannot remove, and returns the sentence that
// is true once the rest is gone.
func (c Console) adoptAll(ctx context.Context) (result string, _ error) {
	if c.Work == nil {
		return nothingLeft, nil
	}
	strays, err := c.Work.Manager.AdoptAll(ctx)
	if err != nil {
		return "", fmt.Errorf("previews that the ledger does not name may be left: %w", err)
	}
	if len(strays) == 0 {
		return nothingLeft, nil
	}
	_, err = fmt.Fprintf(c.Out, "These services belong to another Previewbot App, and are left running: %s. "+
		"If that App was yours, run this command with its id.\n", plain(strings.Join(strays, ", ")))
	return "This App's previews are gone.", err
}

// Confirm asks a person at a terminal whether to destroy some previews.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, previews int) error {
	const question = "Destroy every preview (%d) and build cache? Type yes to go on: "
	if _, err := fmt.Fprintf(out, question, previews); err != nil {
		return err
	}
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // The end of input is a no.
		answer <- strings.TrimSpace(line)
	}()
	select {
	case word := <-answer:
		if strings.EqualFold(word, "yes") {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was destroyed")
}

// submit puts one command in each record's inbox, and returns its id.
func (c Console) submit(ctx context.Context, verb ledger.Verb, records ...ledger.Record) (string, error) {
	command := ledger.Command{ID: "operator-" + rand.Text(), Verb: verb}
	for i := range records {
		err := control.Submit(ctx, c.Ledger, ledger.ActorOperator, records[i].Key, command, control.Via{})
		if err != nil {
			return "", fmt.Errorf("store the command for %s, after %d of %d: %w",
				nameOf(&records[i]), i, len(records), err)
		}
	}
	return command.ID, nil
}

// cannotActReason says why this process must not deploy, or returns "". Under
// settings that differ from the server's, a pass could break the policy or remove
// previews that should stay.
func (c Console) cannotActReason(ctx context.Context) (string, error) {
	if c.Work == nil {
		return noSettings, nil
	}
	if mayDeploy, err := c.Work.Manager.MayDeploy(ctx); mayDeploy || err != nil {
		return "", err
	}
	server, err := c.Ledger.ServerSettings(ctx)
	if server == "" {
		return noServer, err
	}
	return otherSettings, err
}

func (c Console) leaveToSweep(cannotAct string) error {
	const format = "The request is in the ledger. %s, so the server's next sweep will act on it.\n"
	_, err := fmt.Fprintf(c.Out, format, cannotAct)
	return err
}
