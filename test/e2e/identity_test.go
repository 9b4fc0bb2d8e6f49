package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The project's secrets. The policy allows all but the last.
const (
	dbSecret   = "preview-db"
	apiSecret  = "preview-api"
	prodSecret = "prod-db"
)

// allowSecrets stores the secrets, which nobody can read yet, and sets the policy.
func (h *harness) allowSecrets() {
	for _, secret := range []string{dbSecret, apiSecret, prodSecret} {
		h.Google.AddSecret(secret, "hush")
	}
	h.policy("rules:\n  - repositories: [acme/*]\n    secrets: [preview-*]\n")
}

// withAccount is like backendWithSHA, but the service has its own account and needs the secrets.
func withAccount(secrets ...string) sandbox.Change {
	var variables []string
	for i, secret := range secrets {
		variables = append(variables, fmt.Sprintf("SECRET_%d: %s", i, secret))
	}
	change := backendWithSHA("secrets: {" + strings.Join(variables, ", ") + "}")
	change.Config += "identity: per-preview\n"
	return change
}

func (h *harness) switchAccounts(switches fakegoogle.AccountSwitches) {
	h.Google.Switch(func(s *fakegoogle.Switches) { s.Accounts = switches })
}

func (h *harness) onlyAccount() string {
	h.t.Helper()
	accounts := h.Google.Accounts()
	if len(accounts) != 1 {
		h.t.Fatalf("the accounts are %q, want one", accounts)
	}
	return accounts[0]
}

func TestOwnAccountReadsJustTheSecretsThatTheConfigNames(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowSecrets()
		h.serve()
		atCreate := make(chan string, 1)
		h.Tap.Inject(wire.Fault{Op: fakegoogle.CreateAccount, Times: 1, Before: func(wire.Call) { atCreate <- h.ledger() }})
		pull := h.open(number, withAccount(dbSecret))
		h.awaitServing(pull)
		account := h.onlyAccount()
		checkContains(t, <-atCreate, account)
		checkEqual(t, "what the service runs as", h.Google.Serving(backendID).GetServiceAccount(), account)
		h.awaitReaders(dbSecret, account)
		h.awaitReaders(apiSecret)
		h.checkSteady(pull)

		h.push(pull, withAccount(apiSecret))
		h.awaitServing(pull)
		h.awaitReaders(apiSecret, account)
		h.awaitReaders(dbSecret)

		h.push(pull, withAccount(apiSecret, prodSecret))
		checkContains(t, h.await(pull, "failed").Body, prodSecret)
		checkEqual(t, "the readers of a secret outside the policy", h.Google.SecretReaders(prodSecret), nil)

		h.push(pull, backendWithSHA())
		h.awaitServing(pull)
		h.awaitReaders(apiSecret)
		checkEqual(t, "the accounts, once the identity is shared", len(h.Google.Accounts()), 0)
		h.checkCalls(fakegoogle.CreateAccount, 1)
	})
}

func TestNewAccountIsWaitedFor(t *testing.T) {
	t.Parallel()
	const delay = 3 * time.Second
	for name, switches := range map[string]fakegoogle.AccountSwitches{
		"hidden with 404":     {HiddenFor: delay},
		"hidden with 403":     {HiddenFor: delay, MissingIsForbidden: true},
		"actAs refused":       {ActAsDelay: delay},
		"grant yet to spread": {GrantDelay: delay},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(_ *testing.T, h *harness) {
				h.allowSecrets()
				h.switchAccounts(switches)
				h.serve(sweepOften)
				pull := h.open(number, withAccount(dbSecret))
				h.awaitServing(pull)
				h.awaitReaders(dbSecret, h.onlyAccount())
				pull.Close()
				h.awaitNothingLeft(dbSecret)
				h.checkCalls(fakegoogle.CreateAccount, 1)
				h.checkNeverReported("failed")
			})
		})
	}
}

func TestAccountStillHiddenAtTheCloseIsRemoved(t *testing.T) {
	onEachLedger(t, func(_ *testing.T, h *harness) {
		h.allowSecrets()
		h.switchAccounts(fakegoogle.AccountSwitches{HiddenFor: time.Hour})
		h.Tap.Inject(wire.Fault{Op: fakegoogle.CreateAccount, Times: 1, LoseReply: true})
		h.serve()
		pull := h.open(number, withAccount(dbSecret))
		h.until("the account exists", func() bool { return len(h.Google.Accounts()) == 1 })
		pull.Close()
		h.settle(pull)
		h.switchAccounts(fakegoogle.AccountSwitches{})
		h.awaitNothingLeft(dbSecret)
	})
}

func TestRacingPolicyWritesKeepEachOthersMembers(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		const first, second = "zeta1@acme.iam.gserviceaccount.com", "zeta2@acme.iam.gserviceaccount.com"
		race := func(account string) {
			h.Tap.Inject(wire.Fault{Op: fakegoogle.SetSecretPolicy, Times: 1, Before: func(wire.Call) {
				h.Google.AddSecretReader(dbSecret, "serviceAccount:"+account)
			}})
		}
		h.allowSecrets()
		h.serve()
		race(first)
		pull := h.open(number, withAccount(dbSecret))
		h.awaitServing(pull)
		h.awaitReaders(dbSecret, h.onlyAccount(), first)

		race(second)
		pull.Close()
		h.await(pull, "removed")
		h.awaitReaders(dbSecret, first, second)
		checkEqual(t, "conflicts", len(h.Tap.Where(func(c wire.Call) bool { return c.Status == http.StatusConflict })), 2)
	})
}

func TestAccountDeletedByHandIsMadeAgainWithItsGrants(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowSecrets()
		h.serve(sweepOften)
		pull := h.open(number, withAccount(dbSecret))
		h.awaitServing(pull)
		// For some minutes after the create, the bot assumes that a missing account is not visible yet.
		h.ageResources(pull, time.Hour)

		account, revision := h.onlyAccount(), h.Google.Serving(backendID).GetName()
		uid := h.Google.Account(account).GetUniqueId()
		h.must(h.Google.DeleteAccount(account))
		h.until("a new revision serves", func() bool { return h.Google.Serving(backendID).GetName() != revision })
		if now := h.Google.Account(account); now == nil || now.GetUniqueId() == uid {
			t.Errorf("the account is %v, want a new one", now)
		}
		h.awaitReaders(dbSecret, account)
		h.awaitServing(pull)
		pull.Close()
		h.awaitNothingLeft(dbSecret)
	})
}

func TestAccountQuotaQueuesAPreviewUntilAnotherCloses(t *testing.T) {
	t.Parallel()
	for name, precondition := range map[string]bool{"429": false, "400": true} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(t *testing.T, h *harness) {
				h.allowSecrets()
				h.switchAccounts(fakegoogle.AccountSwitches{Quota: 1, QuotaIsPrecondition: precondition})
				h.serve()
				first := h.open(1, withAccount(dbSecret))
				h.awaitServing(first)
				second := h.open(2, withAccount(dbSecret))
				checkContains(t, h.await(second, "queued").Body, "quota of service accounts")
				first.Close()
				h.awaitServing(second)
				h.checkNeverReported("failed")
			})
		})
	}
}

func TestAccountRateIsWaitedOut(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.allowSecrets()
		h.switchAccounts(fakegoogle.AccountSwitches{Rate: 2, RateWindow: 3 * time.Second})
		pulls := h.openWithAccounts(5)
		h.serve()
		for _, pull := range pulls {
			h.awaitServing(pull)
		}
		checkEqual(t, "the accounts", len(h.Google.Accounts()), len(pulls))
		h.checkNeverReported("failed")
	})
}

func (h *harness) openWithAccounts(n int) (pulls []*fakegithub.Pull) {
	for i := range n {
		pulls = append(pulls, h.open(i+1, withAccount(dbSecret)))
	}
	return pulls
}

// loseReplies loses the reply to every nth write of each kind. The write itself is still applied.
func (h *harness) loseReplies(n int) {
	seen := map[wire.Op]int{} // The tap matches one call at a time.
	h.Tap.Inject(wire.Fault{LoseReply: true, Match: func(c wire.Call) bool {
		seen[c.Op]++
		return c.Write && seen[c.Op]%n == 0
	}})
}

func TestManyOwnAccountsAtOnceLeakNothing(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		const count, delay = 76, 2 * time.Second
		h.allowSecrets()
		h.switchAccounts(fakegoogle.AccountSwitches{
			HiddenFor: delay, MissingIsForbidden: true, ActAsDelay: delay, GrantDelay: delay / 4,
		})
		h.loseReplies(5)
		h.serve("BOT_SWEEP_INTERVAL=5s")
		began := time.Now()
		pulls := h.openWithAccounts(count)
		runAs := map[string]bool{}
		for _, pull := range pulls {
			h.awaitServing(pull)
			runAs[h.Google.Serving(serviceOf(pull)).GetServiceAccount()] = true
		}
		t.Logf("all ready after %s and %d writes", time.Since(began).Round(time.Second), len(h.Tap.Writes()))
		checkEqual(t, "the accounts that services run as", len(runAs), count)
		checkEqual(t, "the accounts", len(h.Google.Accounts()), count)
		h.awaitReaders(dbSecret, h.Google.Accounts()...)

		began = time.Now()
		for _, pull := range pulls {
			pull.Close()
		}
		for _, pull := range pulls {
			h.await(pull, "removed")
		}
		h.awaitNothingLeft(dbSecret)
		t.Logf("all removed after %s; %d policy writes in all",
			time.Since(began).Round(time.Second), len(h.Tap.Calls(fakegoogle.SetSecretPolicy)))
		h.checkNeverReported("failed")
	})
}
