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

const (
	// maxDone is how many commands are remembered, so that a redelivery of one
	// does nothing.
	maxDone                = 200
	strangerRepliesPerHour = 10
	// permissionRetry is the wait after GitHub could not say who may command.
	permissionRetry = 5 * time.Second
)

// obey carries out the inbox's commands on next, in order. One that cannot be
// authorised yet waits, without holding up the rest of the pass.
func (p *pass) obey(ctx context.Context, next *ledger.Record, trust trust) {
	if trust != trusted && next.Inbox.Announced.Head != next.Pull.Head {
		return // A command is about the head, which is not known yet.
	}
	for _, command := range next.Inbox.Commands {
		authorised := command.Comment == 0
		if !authorised {
			var err error
			if authorised, err = p.GitHub.CanWrite(ctx, p.at, command.Author); err != nil && !fault.Is(err, fault.Refused) {
				p.log(ctx, slog.LevelWarn, "could not authorise a command", slog.Any("error", err))
				p.deployAt(p.retryTime(fault.Of(err), 0).Add(permissionRetry - time.Second))
				return
			}
		}
		reply := carryOut(next, command, authorised, p.ForkAccount != "", p.Now())
		markDone(&next.Controls, command)
		p.log(ctx, slog.LevelInfo, "command", slog.String("verb", string(command.Verb)), slog.String("by", command.Author), slog.String("reply", string(reply)))
		if command.Comment == 0 || !authorised && !answersStranger(&next.Controls, p.Now()) {
			continue
		}
		next.Controls.Reply = ledger.Reply{}
		if reply != "" {
			next.Controls.Reply = ledger.Reply{Kind: reply, Command: command}
		}
		// A stranger cannot make us speak where we have been silent.
		next.Engaged = next.Engaged || authorised && next.Pull.Open
		if published := &next.Published; len(published.Reactions) < ledger.MaxCommands {
			published.Reactions = append(published.Reactions, ledger.Reaction{Comment: command.Comment, Accepted: reply.Accepts()})
		}
	}
}

// answersStranger bounds the writes that people without write access can cause.
func answersStranger(controls *ledger.Controls, now time.Time) bool {
	if now.Sub(controls.StrangersSince) >= time.Hour {
		controls.StrangersSince, controls.Strangers = now, 0
	}
	controls.Strangers++
	return controls.Strangers <= strangerRepliesPerHour
}

func markDone(controls *ledger.Controls, command ledger.Command) {
	controls.Done = append(slices.Clip(controls.Done[max(0, len(controls.Done)+1-maxDone):]), command.ID)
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
			beginAttempt(rec, command.ID, now)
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
		beginAttempt(rec, command.ID, now)
	case ledger.VerbApprove:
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
		if err := ignore(err, fault.Refused, fault.NotFound); err != nil {
			return err
		}
		published.Reactions = published.Reactions[1:]
	}
	return nil
}
