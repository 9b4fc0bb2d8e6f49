package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
	"github.com/previewbot/previewbot/internal/spec"
	"github.com/previewbot/previewbot/test/postgres"
)

// doctorServer starts a PostgreSQL server, and names it in the policy.
func (h *harness) doctorServer() *postgres.Server {
	server := postgres.New(h.t)
	h.Google.SetSecret(postgres.PasswordSecret, server.Password)
	h.policy(fmt.Sprintf(`rules:
  - repositories: [acme/*]
    database: {address: %q, user: %s, password_secret: %s, sslmode: disable}
    database_templates: [shop-*, absent]
`, server.Address, postgres.Admin, postgres.PasswordSecret))
	h.program.Env = append(h.program.Env, "PATH="+server.Path())
	return server
}

func TestDoctorChecksADatabaseServer(t *testing.T) {
	h := operatorHarness(t)
	server := h.doctorServer()
	server.Query(t, "postgres", `CREATE DATABASE "Staging"`)
	server.Query(t, "postgres", "CREATE DATABASE closed")
	server.Query(t, "postgres", "REVOKE CONNECT ON DATABASE closed FROM PUBLIC")
	server.Query(t, "postgres", "ALTER ROLE previews NOCREATEDB NOCREATEROLE")
	const everything = "SELECT datname FROM pg_database UNION ALL SELECT rolname FROM pg_roles ORDER BY 1"
	before := strings.Join(server.Query(t, "postgres", everything), " ")
	d := h.doctor(1)
	const grant, revoke = `ALTER ROLE "previews" CREATEDB CREATEROLE`, `REVOKE CONNECT ON DATABASE "Staging" FROM PUBLIC`
	const revokeTemplate1 = `REVOKE CONNECT ON DATABASE "template1" FROM PUBLIC`
	d.check(t, "fault databases", "lacks CREATEDB and CREATEROLE*"+grant)
	d.check(t, "note databases", revoke, revokeTemplate1, "template NAME --from", "template absent --from")

	server.Query(t, "postgres", grant+";"+revoke+";"+revokeTemplate1)
	d = h.doctor(1)
	d.check(t, "fault databases")
	d.check(t, "ok databases", server.Address+" runs PostgreSQL 1*can create")
	checkEqual(t, "the databases and roles", strings.Join(server.Query(t, "postgres", everything), " "), before)

	dump := filepath.Join(t.TempDir(), "dump.sql")
	h.must(os.WriteFile(dump, []byte("CREATE TABLE items (name text);"), 0o600))
	h.bot("database", "template", "shop-sample", "--from", dump)
	h.bot("database", "template", "stray", "--from", dump)
	d = h.doctor(1)
	d.check(t, "ok databases", "can create", "Rule 1 can clone shop-sample.")
	d.check(t, "note databases", "template absent", "No rule allows the template stray")

	server.Query(t, "postgres", "ALTER ROLE previews PASSWORD 'another'")
	h.doctor(1).check(t, "fault databases", "does not let the bot sign in*password_secret")
	h.Google.RemoveSecret(postgres.PasswordSecret)
	h.doctor(1).check(t, "fault databases", "cannot read the password_secret*secretAccessor")
	h.Google.SetSecret(postgres.PasswordSecret, server.Password)
	server.Stop()
	h.doctor(1).check(t, "fault databases", "does not answer*Check that the server runs")
}

func TestSmokeMakesAndRemovesADatabaseAndASecret(t *testing.T) {
	h := operatorHarness(t)
	server := h.doctorServer()
	h.installed()
	checkNothingIsLeft := func() {
		t.Helper()
		checkEqual(t, "what is left", fmt.Sprint(server.Databases(t), server.Roles(t), h.Google.CreatedSecrets()), "[] [] []")
	}
	d := h.doctor(0, "--smoke", "--impersonate", doctorAccount)
	d.check(t, "ok smoke-database", "Created an empty database*"+server.Address)
	d.check(t, "ok smoke-secret", "deleted the secret")
	checkNothingIsLeft()

	denied := fakegoogle.Refusal(codes.PermissionDenied, "Permission denied")
	mend := h.Tap.Inject(wire.Fault{Op: fakegoogle.DeleteSecret, Refuse: denied})
	server.Query(t, "postgres", "ALTER ROLE previews NOCREATEDB")
	d = h.doctor(1, "--smoke")
	d.check(t, "fault smoke", "secret is left behind*gcloud secrets delete previewbot-own-smoke",
		"create preview_doctor_smoke*CREATEDB")
	mend()
	server.Query(t, "postgres", "ALTER ROLE previews CREATEDB")
	h.doctor(0, "--smoke")
	checkNothingIsLeft()

	server.Query(t, "postgres", "CREATE DATABASE preview_doctor_smoke")
	h.doctor(1, "--smoke").check(t, "fault", "not doctor's")
	checkEqual(t, "the databases", fmt.Sprint(server.Databases(t)), "[preview_doctor_smoke]")
}

func TestDoctorNamesTheFaultsOfOwnSecrets(t *testing.T) {
	h := operatorHarness(t)
	h.doctorServer()
	h.program.Env = append(h.program.Env, forksRun)
	from := func(prefix string) string {
		return `resource.name.startsWith("projects/` + sandbox.ProjectNumber + "/secrets/" + prefix + `")`
	}
	// Google does not count a conditional grant in a test on the project.
	h.Google.Withhold(doctorAccount, "secretmanager.versions.add", sandbox.Project)
	h.doctor(1, "--impersonate", doctorAccount).check(t, "fault secrets", "lacks secretmanager.versions.add*module")
	h.Google.ListProjectRole(doctorAccount, "projects/p/roles/own",
		from(spec.ForkSecretPrefix)+" || "+from(spec.OwnSecretPrefix))
	h.doctor(1, "--impersonate", doctorAccount).check(t, "ok secrets", "can make secrets")

	const accessor = "roles/secretmanager.secretAccessor"
	h.Google.Withhold(doctorAccount, "secretmanager.secrets.create", sandbox.Project)
	h.Google.GrantSecretPrefix(sandbox.ForkAccount, spec.OwnSecretPrefix)
	h.Google.ListProjectRole(sandbox.RuntimeAccount, "roles/viewer", "")
	h.Google.ListProjectRole(sandbox.RuntimeAccount, accessor, "")
	d := h.doctor(1, "--impersonate", doctorAccount)
	d.check(t, "fault secrets", "lacks secretmanager.secrets.create for",
		"has roles/viewer*remove-iam-policy-binding", "can read every secret*remove-iam-policy-binding",
		sandbox.ForkAccount+" runs forks", sandbox.ForkAccount+" cannot read*"+accessor+"*"+from(spec.ForkSecretPrefix))

	h.Tap.Inject(wire.Fault{Op: fakegoogle.GetProjectPolicy, Refuse: fakegoogle.Refusal(codes.PermissionDenied, "No")})
	h.doctor(1).check(t, "skipped secrets", "resourcemanager.projects.getIamPolicy")
}
