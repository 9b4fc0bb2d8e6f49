package postgres_test

import (
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
)

// These tests give the server the traits of a managed host.

const attributes = "SELECT rolcreatedb, rolcreaterole FROM pg_roles WHERE rolname = 'previews'"

func withOnlyMembership(t *testing.T, groupAttributes string) *fixture {
	f := start(t)
	f.Query(t, "postgres", "ALTER ROLE previews NOCREATEDB NOCREATEROLE;"+
		"CREATE ROLE cloudsqlsuperuser "+groupAttributes+" ROLE previews")
	return f
}

func (f *fixture) checkAttributesAreRefused() {
	f.t.Helper()
	isFault(f.t, f.api.Create(f.t.Context(), f.want(1, "")), fault.Refused, fault.DatabaseRefused,
		`ALTER ROLE "previews" CREATEDB CREATEROLE`)
	same(f.t, f.Query(f.t, "postgres", attributes), []string{"f", "f"})
	f.Query(f.t, "postgres", `ALTER ROLE "previews" CREATEDB CREATEROLE`)
	f.preview(1, "").drop()
}

func TestAMemberOfCloudSQLSuperuserTakesItsAttributes(t *testing.T) {
	f := withOnlyMembership(t, "CREATEDB CREATEROLE")
	found, err := f.api.Inspect(t.Context(), f.Address)
	f.must(err)
	same(t, f.Query(t, "postgres", attributes), []string{"f", "f"})
	if found.Version >= 16 { // The group has no ADMIN OPTION on its own member.
		same(t, found.Lacks, []string{"CREATEDB", "CREATEROLE"})
		f.checkAttributesAreRefused()
		return
	}
	same(t, len(found.Lacks), 0)
	f.template("shop", shop)
	p := f.preview(1, "shop")
	same(t, p.run("SELECT email FROM orders"), []string{"Ada@example.com"})
	same(t, f.Query(t, "postgres", attributes), []string{"t", "t"})
	p.drop()
	f.checkNothingLeft()

	// The bot does not take back what an operator takes away later.
	f.Query(t, "postgres", "ALTER ROLE previews NOCREATEDB")
	found, err = f.api.Inspect(t.Context(), f.Address)
	f.must(err)
	same(t, found.Lacks, []string{"CREATEDB"})
}

func TestARefusalOfTheAttributesNamesTheStatementToRun(t *testing.T) {
	f := withOnlyMembership(t, "")
	found, err := f.api.Inspect(t.Context(), f.Address)
	f.must(err)
	same(t, found.Lacks, []string{"CREATEDB", "CREATEROLE"})
	f.checkAttributesAreRefused()
}

func TestNothingOfAPreviewReachesATemplateThroughTemplate1(t *testing.T) {
	f := start(t)
	f.Query(t, "postgres", "ALTER DATABASE template0 ALLOW_CONNECTIONS true")
	f.Query(t, "template0", "ALTER SCHEMA public OWNER TO superuser")
	f.Query(t, "postgres", "ALTER DATABASE template0 ALLOW_CONNECTIONS false")
	const revoke = "REVOKE CONNECT ON DATABASE template1 FROM PUBLIC"
	f.template("shop", shop)
	for _, sql := range []string{"SELECT lo_create(0)", "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC"} {
		p := f.preview(1, "shop")
		_, err := p.try("template1", sql)
		f.must(err)
		err = f.make(f.file(shop), "")
		fails(t, err, p.Name)
		fails(t, err, revoke)
		p.drop()
		f.checkOnlyTemplate(1)
	}
	f.template("shop", shop)
	same(t, f.preview(2, "shop").run("SELECT count(*) FROM pg_largeobject_metadata"), []string{"0"})

	found, err := f.api.Inspect(t.Context(), f.Address)
	f.must(err)
	same(t, found.Public, []string{"template1"})
	f.Query(t, "postgres", revoke)
	found, err = f.api.Inspect(t.Context(), f.Address)
	f.must(err)
	same(t, len(found.Public), 0)
	f.template("shop", shop)
}
