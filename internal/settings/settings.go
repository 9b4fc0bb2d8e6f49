// Package settings declares the operator's settings, each a flag and an
// environment variable, and checks them. Every mistake is reported at once, by
// the variable's name, and no secret's value is repeated.
package settings

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/preview/plan"
	"github.com/previewbot/previewbot/internal/spec"
)

// Store is where the ledger is, which is all that some commands need.
type Store struct {
	Ledger            string `env:"BOT_LEDGER" default:"sqlite:previewbot.db" placeholder:"KIND:WHERE" group:"Ledger" help:"firestore:COLLECTION, or sqlite:PATH for one machine."`
	FirestoreProject  string `env:"BOT_FIRESTORE_PROJECT" placeholder:"ID" group:"Ledger" help:"Project of the Firestore database, if it is not the previews' project."`
	FirestoreDatabase string `env:"BOT_FIRESTORE_DATABASE" placeholder:"ID" group:"Ledger" help:"Firestore database, if it is not the default one."`
	Project           string `env:"BOT_PROJECT" placeholder:"ID" group:"Google Cloud" help:"Project that previews run in. Required."`
}

// Bot is everything that it takes to run previews.
type Bot struct {
	GitHubAppSecret string `name:"github-app-secret" env:"BOT_GITHUB_APP_SECRET" placeholder:"NAME" group:"GitHub" help:"Secret that holds the App's credentials, as projects/P/secrets/S[/versions/N]."`
	GitHubAppFile   string `name:"github-app-file" env:"BOT_GITHUB_APP_FILE" placeholder:"PATH" group:"GitHub" help:"File that holds the App's credentials. Without it or the secret, give the id, key and webhook secret."`

	GitHubAppID                 int64  `name:"github-app-id" env:"BOT_GITHUB_APP_ID" placeholder:"ID" group:"GitHub" help:"The App's numeric id."`
	GitHubPrivateKey            string `name:"github-private-key" env:"BOT_GITHUB_PRIVATE_KEY" placeholder:"PEM" group:"GitHub" help:"The App's private key."`
	GitHubPrivateKeyFile        string `name:"github-private-key-file" env:"BOT_GITHUB_PRIVATE_KEY_FILE" placeholder:"PATH" group:"GitHub" help:"File that holds the App's private key."`
	GitHubWebhookSecret         string `name:"github-webhook-secret" env:"BOT_GITHUB_WEBHOOK_SECRET" placeholder:"TEXT" group:"GitHub" help:"The App's webhook secret."`
	GitHubPreviousWebhookSecret string `name:"github-previous-webhook-secret" env:"BOT_GITHUB_PREVIOUS_WEBHOOK_SECRET" placeholder:"TEXT" group:"GitHub" help:"A webhook secret that is also accepted, while it is being replaced."`

	GitHubClientID      string `name:"github-client-id" env:"BOT_GITHUB_CLIENT_ID" placeholder:"ID" group:"Sign-in" help:"The App's client id, if the stored credentials lack it."`
	GitHubClientSecret  string `name:"github-client-secret" env:"BOT_GITHUB_CLIENT_SECRET" placeholder:"TEXT" group:"Sign-in" help:"One of the App's client secrets."`
	GitHubActionsIssuer string `name:"github-actions-issuer" env:"BOT_GITHUB_ACTIONS_ISSUER" placeholder:"URL" group:"Sign-in" help:"Issuer of GitHub Actions' OIDC tokens, if your enterprise has its own."`
	GatewayImage        string `env:"BOT_GATEWAY_IMAGE" placeholder:"IMAGE" group:"Sign-in" help:"The bot's image, to run as each preview's gateway. It turns on access: reviewers and routes."`

	GitHubAPIURL string   `name:"github-api-url" env:"BOT_GITHUB_API_URL" default:"https://api.github.com" placeholder:"URL" group:"GitHub" help:"For GitHub Enterprise Server, https://HOST/api/v3."`
	Owners       []string `env:"BOT_OWNERS" placeholder:"ACCOUNT" group:"GitHub" help:"Accounts whose repositories may deploy, comma-separated. Required."`

	Store
	Region                string `env:"BOT_REGION" placeholder:"REGION" group:"Google Cloud" help:"Region that previews run in. Required."`
	ProjectNumber         string `env:"BOT_PROJECT_NUMBER" placeholder:"NUMBER" group:"Google Cloud" help:"The project's number. It is looked up when not given."`
	RuntimeServiceAccount string `env:"BOT_RUNTIME_SERVICE_ACCOUNT" placeholder:"EMAIL" group:"Google Cloud" help:"What previews run as. Required."`
	ForkServiceAccount    string `env:"BOT_FORK_SERVICE_ACCOUNT" placeholder:"EMAIL" group:"Google Cloud" help:"What approved forks run as. Without it, forks are never deployed."`
	BuildServiceAccount   string `env:"BOT_BUILD_SERVICE_ACCOUNT" placeholder:"EMAIL" group:"Google Cloud" help:"What builds run as, where the policy names no build_account."`
	ServiceAccount        string `env:"BOT_SERVICE_ACCOUNT" placeholder:"EMAIL" group:"Google Cloud" help:"What the bot itself runs as, so that no preview may."`
	BuildRegion           string `env:"BOT_BUILD_REGION" placeholder:"REGION" group:"Google Cloud" help:"Region that builds run in, or global. The default is the previews' region."`
	EmulatorHost          string `env:"BOT_EMULATOR_HOST" placeholder:"HOST:PORT" group:"Google Cloud" help:"Send every Google API and registry call here, in plain text and with no credentials."`

	Policy       string `env:"BOT_POLICY" placeholder:"PATH" group:"Previews" help:"The policy file, which bounds what a config may ask for."`
	NameTemplate string `env:"BOT_NAME_TEMPLATE" placeholder:"TEMPLATE" group:"Previews" help:"Names of services. The default is $${service}-gh-$${pr}."`
	URLTemplate  string `name:"url-template" env:"BOT_URL_TEMPLATE" placeholder:"TEMPLATE" group:"Previews" help:"Links for a custom domain, such as https://$${name}.preview.example.com."`

	URL                 string `name:"url" env:"BOT_URL" placeholder:"URL" group:"Queue" help:"The bot's own public address, which is also the audience of its tasks' tokens."`
	Queue               string `env:"BOT_QUEUE" placeholder:"NAME" group:"Queue" help:"Cloud Tasks queue, as projects/P/locations/L/queues/Q. With it, the bot works only inside requests."`
	QueueServiceAccount string `env:"BOT_QUEUE_SERVICE_ACCOUNT" placeholder:"EMAIL" group:"Queue" help:"The account whose tokens Cloud Tasks and Cloud Scheduler send."`

	SweepInterval         time.Duration `env:"BOT_SWEEP_INTERVAL" default:"5m" group:"Pace" help:"Time between sweeps."`
	Lease                 time.Duration `env:"BOT_LEASE" default:"60s" group:"Pace" help:"How long the work of a replica that died waits for another."`
	RunWritesPerMinute    int           `env:"BOT_RUN_WRITES_PER_MINUTE" default:"165" group:"Pace" help:"Writes to Cloud Run, for each replica."`
	GitHubWritesPerMinute int           `name:"github-writes-per-minute" env:"BOT_GITHUB_WRITES_PER_MINUTE" default:"60" group:"Pace" help:"Writes to GitHub, for each replica and installation."`

	unparsed Unparsed
	// stored is set once the credentials have come from the secret or the file.
	stored *Credentials
}

var (
	projectID  = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z][a-z0-9-]*[a-z0-9]$`)
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+[0-9]+$`)
	digits     = regexp.MustCompile(`^[0-9]*$`)
	login      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	queueName  = regexp.MustCompile(`^projects/[a-z0-9.:-]+/locations/[a-z0-9-]+/queues/[A-Za-z0-9-]+$`)
	secretName = regexp.MustCompile(`^projects/[a-z0-9.:-]+/secrets/[\w-]+(/versions/[\w-]+)?$`)
	account    = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*@[a-z0-9.-]+\.gserviceaccount\.com$`)
)

// mistakes collects what is wrong, a line for each.
type mistakes []error

func (m *mistakes) add(variable, format string, args ...any) {
	*m = append(*m, fmt.Errorf("%s %s", variable, fmt.Sprintf(format, args...)))
}

func (m *mistakes) require(variable, value string, pattern *regexp.Regexp, example string) {
	switch {
	case value == "":
		m.add(variable, "is required: %s", example)
	case !pattern.MatchString(value):
		m.add(variable, "is %q, and must be %s", value, example)
	}
}

// Where returns the kind of ledger, and its path or collection.
func (s Store) Where() (kind, where string) {
	kind, where, _ = strings.Cut(strings.TrimSpace(s.Ledger), ":")
	return kind, where
}

// Check says what is wrong with the ledger's settings.
func (s Store) Check() error {
	var m mistakes
	switch kind, where := s.Where(); {
	case where == "" || kind != "sqlite" && kind != "firestore":
		m.add("BOT_LEDGER", "is %q, and must be firestore:COLLECTION or sqlite:PATH", s.Ledger)
	case kind == "firestore" && strings.Contains(where, "/"):
		m.add("BOT_LEDGER", "names the collection %q, which may not contain a slash", where)
	case kind == "firestore" && s.FirestoreProject == "" && s.Project == "":
		m.add("BOT_LEDGER", "is in Firestore, so BOT_PROJECT or BOT_FIRESTORE_PROJECT is required")
	}
	return errors.Join(m...)
}

// Load tidies and checks the settings, reads the files that they name, and
// returns the manager's part. The project's number may still be empty, and so is
// the App's id until Use is given what BOT_GITHUB_APP_SECRET holds.
func (b *Bot) Load() (plan.Settings, error) {
	b.tidy()
	var m mistakes
	b.checkGitHub(&m)
	b.checkGoogle(&m)
	b.checkQueue(&m)
	b.checkPace(&m)
	if err := plan.CheckNameTemplate(b.NameTemplate); err != nil {
		m.add("BOT_NAME_TEMPLATE", "is %q: %v", b.NameTemplate, err)
	}
	if err := plan.CheckURLTemplate(b.URLTemplate); err != nil && b.URLTemplate != "" {
		m.add("BOT_URL_TEMPLATE", "is %q: %v", b.URLTemplate, err)
	}
	policy, err := ReadPolicy(b.Policy)
	if err != nil {
		m.add("BOT_POLICY", "cannot be used:\n%v", err)
	}
	b.checkBuilds(&m, policy)
	b.checkAccountsApart(&m, policy)
	policy = policy.WithReserved(b.reserved())
	gateway := b.loadGateway(&m)
	return plan.Settings{
		App: b.GitHubAppID, Owners: b.Owners, RuntimeAccount: b.RuntimeServiceAccount, ForkAccount: b.ForkServiceAccount, Policy: policy,
		BuildAccount: b.BuildServiceAccount, Lease: b.Lease, SweepInterval: b.SweepInterval, Fingerprint: b.fingerprint(),
		Identity:    b.identity(),
		BuildRegion: b.BuildRegion, Gateway: gateway,
		Naming: plan.Naming{
			Place: spec.Place{Project: b.Project, Number: b.ProjectNumber, Region: b.Region}, NameTemplate: b.NameTemplate, URLTemplate: b.URLTemplate,
		},
	}, errors.Join(append(b.unparsed.replace(m), b.Check())...)
}

func (b *Bot) fingerprint() string {
	policy, _ := ReadConfig(b.Policy) // Load reports a policy that cannot be read.
	if b.GatewayImage != "" {
		// Not the image itself, or each upgrade of the bot would redeploy every preview.
		policy = append(policy, "\x00gateway"...)
	}
	if b.BuildRegion != "" {
		// Only when set, so that a fingerprint stored without this setting still matches.
		policy = append(policy, "\x00build-region="+b.BuildRegion...)
	}
	sum := sha256.Sum256(fmt.Appendf(policy, "%q", []string{
		strings.Join(b.Owners, ","), b.Project, b.Region, b.RuntimeServiceAccount, b.ForkServiceAccount, b.BuildServiceAccount, b.URLTemplate, b.URL,
	}))
	return hex.EncodeToString(sum[:8])
}

// identity adds the settings whose change alone calls for no pass.
func (b *Bot) identity() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		b.fingerprint(), b.NameTemplate, b.GatewayImage, b.GitHubActionsIssuer, b.GitHubAPIURL,
	}))
	return hex.EncodeToString(sum[:8])
}

// tidy undoes what copying and pasting adds.
func (b *Bot) tidy() {
	for _, text := range []*string{
		&b.GitHubWebhookSecret, &b.GitHubAPIURL, &b.Project, &b.Region, &b.ProjectNumber, &b.NameTemplate, &b.URLTemplate,
		&b.GitHubPreviousWebhookSecret, &b.GitHubAppSecret, &b.URL, &b.Queue, &b.BuildRegion,
	} {
		*text = strings.TrimSpace(*text)
	}
	for _, email := range []*string{
		&b.RuntimeServiceAccount, &b.ForkServiceAccount, &b.BuildServiceAccount, &b.QueueServiceAccount, &b.ServiceAccount,
	} {
		*email = strings.TrimPrefix(strings.TrimSpace(*email), "serviceAccount:")
	}
	b.URL = strings.TrimRight(b.URL, "/")
	b.Owners = strings.Fields(strings.Join(b.Owners, " "))
	b.NameTemplate = cmp.Or(b.NameTemplate, plan.DefaultNameTemplate)
	// Many places that hold a variable hold only one line.
	b.GitHubPrivateKey = strings.ReplaceAll(b.GitHubPrivateKey, `\n`, "\n")
}

func (b *Bot) checkGitHub(m *mistakes) {
	b.checkCredentials(m)
	if api, err := url.Parse(b.GitHubAPIURL); err != nil || api.Host == "" || api.User != nil || api.Scheme != "https" && api.Scheme != "http" {
		m.add("BOT_GITHUB_API_URL", "must be an address such as https://api.github.com or https://HOST/api/v3")
	}
	if len(b.Owners) == 0 {
		m.add("BOT_OWNERS", "is required: the accounts whose repositories may deploy, since anyone can install a public App")
	}
	for _, owner := range b.Owners {
		m.require("BOT_OWNERS", owner, login, "the name of an organisation or user, with no repository or pattern")
	}
}

func (b *Bot) loadKey(m *mistakes) {
	variable := "BOT_GITHUB_PRIVATE_KEY"
	switch {
	case b.GitHubPrivateKey != "" && b.GitHubPrivateKeyFile != "":
		m.add(variable, "and BOT_GITHUB_PRIVATE_KEY_FILE are both set; keep one")
		return
	case strings.Contains(b.GitHubPrivateKeyFile, "PRIVATE KEY"):
		m.add(variable+"_FILE", "holds a key and not a path; put it in BOT_GITHUB_PRIVATE_KEY")
		return
	case b.GitHubPrivateKeyFile != "":
		variable += "_FILE"
		key, err := os.ReadFile(b.GitHubPrivateKeyFile)
		if err != nil {
			// The value is not repeated, in case it is the key in some encoding.
			m.add(variable, "names a file that cannot be read: %v", errors.Unwrap(err))
			return
		}
		b.GitHubPrivateKey, b.GitHubPrivateKeyFile = string(key), ""
	case b.GitHubPrivateKey == "":
		m.add(variable, "or BOT_GITHUB_PRIVATE_KEY_FILE is required: the .pem file from the App's settings page")
		return
	}
	if _, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(b.GitHubPrivateKey)); err != nil {
		m.add(variable, "is not an RSA private key in PEM form, as the App's settings page gives")
	}
}

func (b *Bot) checkGoogle(m *mistakes) {
	m.require("BOT_PROJECT", b.Project, projectID, "the id of the Google Cloud project that previews run in")
	m.require("BOT_REGION", b.Region, regionName, "a Cloud Run region, such as us-central1")
	if b.BuildRegion != "" && b.BuildRegion != "global" {
		m.require("BOT_BUILD_REGION", b.BuildRegion, regionName, "a Cloud Build region, such as us-central1, or global")
	}
	if !digits.MatchString(b.ProjectNumber) {
		m.add("BOT_PROJECT_NUMBER", "is %q, and must be digits only", b.ProjectNumber)
	}
	checkAccount := func(variable, email string) {
		m.require(variable, email, account, "a service account's address, NAME@PROJECT.iam.gserviceaccount.com")
		if strings.HasSuffix(email, "-compute@developer.gserviceaccount.com") {
			m.add(variable, "is the default compute account, which can often edit the whole project; make one with no roles")
		}
	}
	checkAccount("BOT_RUNTIME_SERVICE_ACCOUNT", b.RuntimeServiceAccount)
	if b.ForkServiceAccount != "" {
		checkAccount("BOT_FORK_SERVICE_ACCOUNT", b.ForkServiceAccount)
	}
	if b.ServiceAccount != "" {
		m.require("BOT_SERVICE_ACCOUNT", b.ServiceAccount, account, "the address of the bot's own service account")
	}
	if _, _, err := net.SplitHostPort(b.EmulatorHost); b.EmulatorHost != "" && (err != nil || strings.Contains(b.EmulatorHost, "/")) {
		m.add("BOT_EMULATOR_HOST", "is %q, and must be HOST:PORT", b.EmulatorHost)
	}
}

func (b *Bot) checkQueue(m *mistakes) {
	own, err := url.Parse(b.URL)
	switch {
	case b.URL == "" && b.Queue != "":
		m.add("BOT_URL", "is required with BOT_QUEUE: the bot's own address, to which tasks are sent")
	case b.URL == "":
	case err != nil || own.Host == "" || own.User != nil || own.Scheme != "https" && own.Scheme != "http" || strings.ContainsAny(b.URL, "?#"):
		m.add("BOT_URL", "must be the bot's own address, such as https://previewbot-123456789012.us-central1.run.app")
	}
	if b.Queue != "" {
		m.require("BOT_QUEUE", b.Queue, queueName, "projects/PROJECT/locations/REGION/queues/QUEUE")
		m.require("BOT_QUEUE_SERVICE_ACCOUNT", b.QueueServiceAccount, account, "the address of the service account whose tokens tasks carry")
	} else if b.QueueServiceAccount != "" {
		m.add("BOT_QUEUE", "is required with BOT_QUEUE_SERVICE_ACCOUNT; set both or neither")
	}
}

// checkBuilds keeps each build account's storage its own. That is named by the
// account's id, in the previews' project.
func (b *Bot) checkBuilds(m *mistakes, policy *config.Policy) {
	local := func(email string) bool { return strings.HasSuffix(email, "@"+b.Project+".iam.gserviceaccount.com") }
	if email := b.BuildServiceAccount; email != "" && (!local(email) || !account.MatchString(email)) {
		m.add("BOT_BUILD_SERVICE_ACCOUNT", "is %q, and must be the address of a service account in %s", email, b.Project)
	}
	for _, email := range policy.BuildAccounts() {
		if !local(email) {
			m.add("BOT_POLICY", "names the build account %s, which must be in %s", email, b.Project)
		}
	}
}

func (b *Bot) checkPace(m *mistakes) {
	if b.SweepInterval < 100*time.Millisecond {
		m.add("BOT_SWEEP_INTERVAL", "is %s, and must be at least 100ms", b.SweepInterval)
	}
	if b.Lease < time.Second {
		m.add("BOT_LEASE", "is %s, and must be at least 1s", b.Lease)
	}
	const most = 10_000_000
	if n := b.RunWritesPerMinute; n < 1 || n > most {
		m.add("BOT_RUN_WRITES_PER_MINUTE", "is %d, and must be from 1 to %d", n, most)
	}
	if n := b.GitHubWritesPerMinute; n < 1 || n > most {
		m.add("BOT_GITHUB_WRITES_PER_MINUTE", "is %d, and must be from 1 to %d", n, most)
	}
}

// ReadPolicy returns nil, which is the policy with no rules, for an empty path.
func ReadPolicy(path string) (*config.Policy, error) {
	if path == "" {
		return nil, nil
	}
	data, err := ReadConfig(path)
	if err != nil {
		return nil, err
	}
	return config.ParsePolicy(path, data)
}

// ReadConfig reads just enough of a file for the parser to take or refuse it.
func ReadConfig(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, config.MaxBytes+1))
}
