package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/previewbot/previewbot/test/postgres"
)

// spell names the server at one address for the repository, and at the other addresses for other repositories.
func (d *databaseHarness) spell(user, address string, others ...string) {
	rule := func(repository, user, address string) string {
		return fmt.Sprintf("  - repositories: [%s]\n    database_templates: [shop]\n    database: {address: %q, "+
			"preview_address: %q, user: %s, password_secret: %s, sslmode: disable}\n",
			repository, address, d.server.Address, user, postgres.PasswordSecret)
	}
	text := "rules:\n" + rule("acme/shop", user, address)
	for i, other := range others {
		text += rule(fmt.Sprint("acme/other", i), postgres.Admin, other)
	}
	d.policy(text)
}

func TestTwoSpellingsOfAServerCostNoData(t *testing.T) {
	for _, change := range []string{"a second rule", "respelled", "respelled and refused"} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			h := onSQLite(t)
			d := h.withPostgres().withTemplate()
			bot := h.serve(sweepOften, shortLease)
			pull := h.open(number, withDatabase(addTotal))
			h.awaitServing(pull)
			d.addOrder(pull, "reviewed")
			h.stop(bot, pull)

			old, alias := d.proxy.address, d.server.Address
			switch change {
			case "a second rule":
				d.spell(postgres.Admin, old, alias)
			case "respelled and refused":
				d.spell("mistyped", alias, old)
				bot = h.serve(sweepOften, shortLease)
				h.until("a pass has failed", func() bool {
					log, err := os.ReadFile(h.logPath)
					return err == nil && strings.Contains(string(log), "deploying will be tried again")
				})
				h.awaitSweeps(2)
				d.checkOrders(pull, "cloned", "seeded", "reviewed")
				bot.Kill()
				fallthrough
			case "respelled":
				d.spell(postgres.Admin, alias, old)
			}
			h.serve(sweepOften, shortLease)
			h.awaitSweeps(3)
			h.push(pull, withDatabase(addTotal))
			h.awaitServing(pull)
			h.awaitSweeps(2)
			h.settle(pull)
			d.checkOrders(pull, "cloned", "seeded", "reviewed")
			pull.Close()
			d.awaitNoDataLeft()
		})
	}
}
