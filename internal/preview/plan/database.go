package plan

import (
	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component/database"
	"github.com/previewbot/previewbot/internal/preview/component/secret"
	"github.com/previewbot/previewbot/internal/spec"
)

// OwnSecret returns one of the secrets that the bot makes for the preview. A secret that the record
// knows keeps its name, so a new key for names changes no running preview.
func (n Names) OwnSecret(role string) ledger.Resource {
	for _, r := range n.Record.Resources {
		if r.Kind == ledger.KindSecret && r.Project == n.Place.Project && r.Role == role {
			return secret.Resource(r.Ref, role)
		}
	}
	name := spec.OwnSecretName(n.SecretNameKey, n.Owner().Mark(role), n.Record.Pull.Fork)
	return secret.Resource(spec.Ref{Project: n.Place.Project, Name: name}, role)
}

// Database returns the ledger's name for one of the goal's databases.
func (g *Goal) Database(planned config.PlannedDatabase) ledger.Resource {
	return database.Resource(spec.Ref{Project: g.Plan.Server.ID(), Name: planned.Database}, planned.Name)
}

// addSecrets adds the wants for the preview's own secrets, and returns their ids.
func (g *Goal) addSecrets(wants *wantList, names Names) (ids []ID) {
	for _, planned := range g.Plan.Secrets {
		want := secret.Want{Secret: names.OwnSecret(planned.Role)}
		var needs []ID
		if db := planned.URLOf; db != nil {
			want.From = db.PasswordRole()
			want.Derive = func(password string) string { return g.Plan.Server.URL(db.Database, password) }
			needs = append(needs, ID{Kind: ledger.KindSecret, Name: want.From})
		}
		ids = append(ids, wants.add(planned.Role, want, needs...))
	}
	return ids
}

// addDatabases adds the wants for the databases, and returns their ids. A database needs only its
// password, so it is cloned while the images are built.
func (g *Goal) addDatabases(wants *wantList, names Names) (ids []ID) {
	for _, planned := range g.Plan.Databases {
		want := database.Want{
			Database: g.Database(planned), From: planned.From, Reset: names.Record.Controls.Reset,
			Connections: g.Plan.Server.Connections, Password: planned.PasswordRole(),
		}
		ids = append(ids, wants.add(planned.Name, want, ID{Kind: ledger.KindSecret, Name: want.Password}))
	}
	return ids
}

// addRehearsals adds the wants that compare each database's schema after the hooks. Nothing waits for them.
func (g *Goal) addRehearsals(wants *wantList, hooks ID) {
	if _, migrates := g.Plan.Hooks[spec.Migrate]; !migrates {
		return
	}
	for _, planned := range g.Plan.Databases {
		wants.add(planned.Name, database.RehearsalWant{Database: g.Database(planned)}, hooks)
	}
}
