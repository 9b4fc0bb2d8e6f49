package preview

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// obey carries out the inbox's commands on next, in order. One that cannot be
// authorised yet waits, and holds up neither other commands nor the pass.
func (p *pass) obey(ctx context.Context, next *ledger.Record, trust trust) {
	beginRecovery(next, p.Now())
	if trust != trusted && next.Inbox.Announced.Head != next.Pull.Head {
		return // A command is about the head, which is not known yet.
	}
	var canWrite map[string]bool
	var again time.Time
	commands := next.Inbox.Commands
	if !slices.ContainsFunc(commands, ledger.Command.FromOperator) {
		canWrite, again = p.readPermissions(ctx, next)
	} else if slices.ContainsFunc(commands, ledger.Command.FromComment) {
		again = p.Now() // The operator waits for no permission read.
	}
	p.deployAt(again)
	for i, command := range commands {
		writes, known := canWrite[command.Author]
		if command.FromComment() && !known {
			continue
		}
		authorised := writes || !command.FromComment()
		reply := carryOut(next, command, authorised, p.ForkAccount != "", p.Now())
		next.Controls.MarkDone(command)
		p.log(ctx, slog.LevelInfo, "command", slog.String("verb", string(command.Verb)),
			slog.String("by", command.Author), slog.String("reply", string(reply)))
		if command.FromComment() {
			acknowledge(next, command, authorised, reply, p.Now())
		} else if command.FromOperator() && reply == "" {
			overrule(&next.Controls, commands[:i], p.Now())
		}
	}
}

// overrule keeps comments from before an operator's command from undoing it,
// whether they are waiting or were lost.
func overrule(controls *ledger.Controls, earlier []ledger.Command, now time.Time) {
	controls.RecoverFrom = now
	for _, command := range earlier {
		if command.FromComment() {
			controls.Switched = max(controls.Switched, command.Comment+1)
		}
	}
}

// acknowledge notes the reaction and the reply that a comment is owed.
func acknowledge(rec *ledger.Record, command ledger.Command, authorised bool, reply ledger.ReplyKind, now time.Time) {
	if !authorised && !answersStranger(&rec.Controls, now) {
		return
	}
	rec.Controls.Reply = ledger.Reply{}
	if reply != "" {
		rec.Controls.Reply = ledger.Reply{Kind: reply, Command: command}
	}
	// A stranger cannot make us speak where we have been silent.
	rec.HasReported = rec.HasReported || authorised && rec.Pull.Open
	if published := &rec.Published; len(published.Reactions) < ledger.MaxCommands {
		reaction := ledger.Reaction{Comment: command.Comment, Accepted: reply.Accepts()}
		published.Reactions = append(published.Reactions, reaction)
	}
}

// carryOut applies one command to the record, or says why not.
func carryOut(rec *ledger.Record, command ledger.Command, authorised, forksRun bool, now time.Time) ledger.ReplyKind {
	if reply := objection(rec, command, authorised, forksRun); reply != "" {
		return reply
	}
	controls, head := &rec.Controls, rec.Pull.Head
	switch command.Verb {
	case ledger.VerbStop, ledger.VerbDeploy, ledger.VerbRedeploy:
		if command.Comment != 0 && command.Comment < controls.Switched {
			return "" // It was delivered after a later one, which stands.
		}
		controls.Switched = max(controls.Switched, command.Comment)
		controls.Requested, controls.Stopped = true, ""
		if command.Verb == ledger.VerbStop {
			controls.Requested, controls.Stopped = false, head
		} else if command.Verb == ledger.VerbRedeploy || rec.State == ledger.Failed {
			rec.BeginAttempt(command.ID, now)
		}
	case ledger.VerbDestroy:
		controls.Requested, controls.Stopped = false, head
	case ledger.VerbShare:
		if command.Comment < controls.Shared {
			return ""
		}
		// With the time in it, a command that is applied again cannot revive revoked links.
		fresh := command.ID + "@" + now.UTC().Format(time.RFC3339Nano)
		controls.Share, controls.Shared, rec.ActiveAt = cmp.Or(controls.Share, fresh), command.Comment, now
		return ledger.ReplyShared
	case ledger.VerbUnshare:
		// Even one that comes late revokes, as the safer mistake.
		controls.Share, controls.Shared = "", max(controls.Shared, command.Comment)
		return ledger.ReplyUnshared
	case ledger.VerbRerun:
		if command.Argument != head {
			return ""
		}
		controls.Stopped = ""
		rec.BeginAttempt(command.ID, now)
	case ledger.VerbApprove:
		if command.Comment < controls.Switched && !controls.Requested {
			return "" // It was delivered after a later stop, which stands.
		}
		if controls.Approved != head {
			controls.Approved, controls.Pinned = head, nil
		}
		controls.Stopped = ""
	}
	rec.ActiveAt = now
	return ""
}

// objection returns the reply to a command that is to have no effect.
func objection(rec *ledger.Record, command ledger.Command, authorised, forksRun bool) ledger.ReplyKind {
	pull, verb := rec.Pull, command.Verb
	starts := verb == ledger.VerbDeploy || verb == ledger.VerbRedeploy
	// An earlier command of this pass may have made the verdict out of date.
	revived := rec.Controls.Requested && rec.ActiveAt.After(rec.StateSince)
	switch {
	case verb == ledger.VerbHelp:
		return ledger.ReplyHelp
	case verb == ledger.VerbUnknown:
		return ledger.ReplyUnknown
	case !authorised:
		return ledger.ReplyForbidden
	case command.Problem != "":
		return command.Problem
	case verb == ledger.VerbUnshare:
		return ""
	case !pull.Open:
		return ledger.ReplyClosed
	case verb == ledger.VerbShare && rec.Options.SharePage == "":
		return ledger.ReplyNoSignIn
	case verb == ledger.VerbExtend && rec.Verdict.Reason.Removes() && !revived:
		return ledger.ReplyNothing
	case (starts || verb == ledger.VerbApprove) && pull.Fork && !forksRun:
		return ledger.ReplyNoForks
	case starts && pull.Fork && rec.Controls.Approved != pull.Head:
		return ledger.ReplyApprove
	case verb != ledger.VerbApprove:
		return ""
	case !pull.Fork:
		return ledger.ReplyNotFork
	case len(command.Argument) < len(pull.Head):
		return ledger.ReplyShortSHA
	case command.Argument != pull.Head:
		return ledger.ReplyNotHead
	default:
		return ""
	}
}

// publishReactions acknowledges commands. A reaction can be sent twice, and one
// that GitHub refuses is not worth another try.
func (p *pass) publishReactions(ctx context.Context, _ bool) error {
	published := &p.rec.Published
	for len(published.Reactions) > 0 {
		err := p.publish(ctx, func() error { return p.GitHub.React(ctx, p.at, published.Reactions[0]) })
		if err := fault.Ignore(err, fault.Refused, fault.NotFound); err != nil {
			return err
		}
		published.Reactions = published.Reactions[1:]
	}
	return nil
}
