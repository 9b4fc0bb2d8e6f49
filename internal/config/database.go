package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/previewbot/previewbot/internal/spec"
)

const (
	maxDatabases = 5
	// maxDatabaseName keeps a database's name on the server within PostgreSQL's 63 bytes.
	maxDatabaseName = 20
	maxTemplateName = 30
)

// PlannedDatabase is one database of a Plan.
type PlannedDatabase struct {
	// Name is the key in preview.yaml, and Database is the name on the server.
	Name, Database string
	// From is the template to clone, or empty.
	From string
}

// PasswordRole is the role of the secret that holds the database's password.
func (d PlannedDatabase) PasswordRole() string { return "password-" + d.Name }

type databaseSettings struct {
	from setting[string]
}

func databaseMap() valueType[[]named[databaseSettings]] {
	type T = databaseSettings
	one := object(table[T]{scope: "a database", keys: []key[T]{
		newKey("from", "The template to clone. Without it, the database begins empty.",
			parsedText(func(text string) (string, error) { return text, CheckTemplateName(text) }),
			func(s *T) *setting[string] { return &s.from }),
	}})
	return atMost(maxDatabases, mapOf(checkDatabaseName, one))
}

func checkDatabaseName(name string) error {
	if !consistsOf(name, maxDatabaseName, "_-") || name[0] < 'a' {
		return fmt.Errorf("database name %s must be at most %d lowercase letters, digits, _ and -, starting with a letter",
			quote(name), maxDatabaseName)
	}
	return nil
}

// CheckTemplateName says what is wrong with the name of a database template.
func CheckTemplateName(name string) error {
	if !consistsOf(name, maxTemplateName, "_-") || name[0] < 'a' {
		return errors.New("must be a template's name, of at most 30 lowercase letters, digits, _ and -, " +
			"starting with a letter")
	}
	return nil
}

// sampleServer stands in for the policy's server when no policy applies.
func sampleServer() spec.DatabaseServer {
	return spec.DatabaseServer{Address: "localhost:" + spec.PostgresPort, Connections: defaultConnections, Forks: true}
}

// planDatabases fills in Server and Databases. Every database of the file is planned, whichever
// services are deployed, so that its data outlives a change in what `paths` selects.
func (r *renderer) planDatabases(f *File) {
	if len(f.databases.value) == 0 {
		return
	}
	t, server := r.target, r.target.Rule.Database
	if t.NoPolicy {
		server = new(sampleServer())
	}
	switch {
	case server == nil:
		r.add(f.databases.at, "the policy names no database server for this repository; "+
			"ask the operator to add database to its rule")
		return
	case t.Fork && !server.Forks:
		return
	}
	r.plan.Server = *server
	for _, entry := range f.databases.value {
		planned := PlannedDatabase{Name: entry.name, Database: spec.DatabaseName(t.ID, entry.name)}
		switch from := entry.value.from; {
		case !from.given, t.Fork: // A fork never gets a template's data.
		case t.NoPolicy || matchesGlob(r.rule.templates.value, from.value):
			planned.From = from.value
		default:
			r.add(from.at, "the policy does not allow the template %s for this repository; "+
				"name another, or ask the operator to add it to database_templates", quote(from.value))
		}
		r.plan.Databases = append(r.plan.Databases, planned)
		r.ownSecret(PlannedSecret{Role: planned.PasswordRole()})
	}
}

// connectDatabases gives a service the Cloud SQL socket if one of its containers or hooks needs it.
func (r *renderer) connectDatabases(f *File, service *Service, out *spec.Service) {
	namesDatabase := func(s secretValue) bool { return s.database.given }
	usesDatabase := slices.ContainsFunc(service.secretValues(f.hooks), namesDatabase)
	if !usesDatabase || !r.plan.Server.UsesSocket() {
		return
	}
	if f.PerPreviewIdentity && !service.settings.account.given && !r.target.Fork {
		r.add(f.databases.at, "a Cloud SQL database does not work with identity: per-preview, "+
			"because a preview's own account gets no project roles; "+
			"give %s a service_account, or use identity: shared", quote(service.Name))
	}
	out.CloudSQL = sortedSet(append(out.CloudSQL, r.plan.Server.Instance))
}
