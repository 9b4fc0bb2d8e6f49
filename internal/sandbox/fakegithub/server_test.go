package fakegithub_test

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-github/v60/github"

	"github.com/previewbot/previewbot/internal/sandbox/fakegithub"
	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

const appID, secret = 7, "webhook secret"

// site is a server with the repository acme/shop, and an authenticated go-github client.
type site struct {
	*fakegithub.Server
	installation *fakegithub.Installation
	repo         *fakegithub.Repo
	app, client  *github.Client
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T) *site {
	t.Parallel()
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	s := &site{
		Server: must(fakegithub.Start(t.Context(),
			fakegithub.App{ID: appID, Slug: "bot", Key: &key.PublicKey, WebhookSecret: secret}, wire.NewTap())),
	}
	t.Cleanup(func() { s.Close() })
	s.installation = s.Install("acme")
	s.repo = s.installation.AddRepo("shop")
	s.app = s.connect(s.asApp(key))
	s.client = s.connect(ghinstallation.NewFromAppsTransport(s.asApp(key), s.installation.ID()))
	return s
}

func (s *site) asApp(key *rsa.PrivateKey) *ghinstallation.AppsTransport {
	transport := ghinstallation.NewAppsTransportFromPrivateKey(&http.Transport{}, appID, key)
	transport.BaseURL = s.URL()
	return transport
}

func (s *site) connect(transport http.RoundTripper) *github.Client {
	client := github.NewClient(&http.Client{Transport: transport})
	client.BaseURL = must(url.Parse(s.URL() + "/"))
	return client
}

func (s *site) open(number int) *fakegithub.Pull {
	return s.repo.Open(fakegithub.Proposal{Number: number, Head: s.repo.Commit(nil)})
}

// status reduces a go-github result to its HTTP status.
func status[T any](_ T, resp *github.Response, _ error) int {
	if resp == nil {
		return 0
	}
	return resp.StatusCode
}

func value[T any](v T, _ *github.Response, err error) T { return must(v, err) }

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAuthentication(t *testing.T) {
	s, ctx := start(t), t.Context()
	impostor := s.connect(s.asApp(must(rsa.GenerateKey(rand.Reader, 2048))))
	check(t, "the App", value(s.app.Apps.Get(ctx, "")).GetSlug(), "bot")
	check(t, "another key", status(impostor.Apps.Get(ctx, "")), 401)
	check(t, "a JWT in place of a token", status(s.app.Issues.ListComments(ctx, "acme", "shop", 1, nil)), 401)

	s.Install("rival").AddRepo("plans").Open(fakegithub.Proposal{Number: 1})
	check(t, "another installation's repository", status(s.client.Issues.ListComments(ctx, "rival", "plans", 1, nil)), 404)

	s.installation.Suspend()
	check(t, "installations listed while suspended", len(value(s.app.Apps.ListInstallations(ctx, nil))), 2)
	check(t, "a token while suspended", status(s.app.Apps.CreateInstallationToken(ctx, s.installation.ID(), nil)), 403)
	s.installation.Uninstall()
	check(t, "a token once uninstalled", status(s.app.Apps.CreateInstallationToken(ctx, s.installation.ID(), nil)), 404)
}

func TestPullsPageLagAndFollowRenames(t *testing.T) {
	s, ctx := start(t), t.Context()
	s.Switch(func(sw *fakegithub.Switches) { sw.MaxPageSize = 2 })
	first := s.open(1)
	s.open(2).Close()
	s.open(3)
	s.open(4)
	s.repo.Rename("store")

	// go-github's own types cannot decode a multi-select custom property.
	type pull struct {
		Number int
		Head   struct{ SHA string }
	}
	var listed []pull
	resp := must(s.client.Do(ctx, must(s.client.NewRequest("GET", "repos/acme/shop/pulls", nil)), &listed))
	check(t, "the first page", []int{listed[0].Number, listed[1].Number, len(listed), resp.NextPage, resp.LastPage},
		[]int{4, 3, 2, 2, 2})
	_, _, err := s.client.Repositories.GetByID(ctx, s.repo.ID())
	if err == nil || !strings.Contains(err.Error(), "custom_properties") {
		t.Errorf("go-github decoded a repository: %v", err)
	}

	head := func() string {
		var p pull
		must(s.client.Do(ctx, must(s.client.NewRequest("GET", "repos/acme/store/pulls/1", nil)), &p))
		return p.Head.SHA
	}
	old, catchUp := first.Head(), s.repo.LagReads()
	first.SetHead(s.repo.Commit(nil))
	s.open(5)
	check(t, "a lagging head", head(), old)
	check(t, "a lagging new pull request", status(s.client.PullRequests.Get(ctx, "acme", "store", 5)), 404)
	catchUp()
	check(t, "the head", head(), first.Head())
}

func TestContents(t *testing.T) {
	s := start(t)
	text := strings.Repeat("services: {}\n", 20)
	sha := s.repo.Commit(fakegithub.Files{".github/preview.yaml": text})
	get := func(path, ref string) (*github.RepositoryContent, []*github.RepositoryContent, int) {
		file, dir, resp, _ := s.client.Repositories.GetContents(t.Context(), "acme", "shop",
			path, &github.RepositoryContentGetOptions{Ref: ref})
		return file, dir, resp.StatusCode
	}
	file, _, _ := get(".github/preview.yaml", sha)
	check(t, "the file", must(file.GetContent()), text)
	_, _, code := get(".github/preview.yaml", "")
	check(t, "the file on the default branch", code, 404)
	s.repo.SetBranch(fakegithub.DefaultBranch, sha)
	_, dir, _ := get(".github", "")
	check(t, "the directory", dir[0].GetPath(), ".github/preview.yaml")
}

func TestCommentsAndPermissions(t *testing.T) {
	s, ctx := start(t), t.Context()
	pull := s.open(1)
	create := func(body string) int {
		return status(s.client.Issues.CreateComment(ctx, "acme", "shop", 1, &github.IssueComment{Body: &body}))
	}
	check(t, "a comment", create("hello"), 201)
	check(t, "its author",
		value(s.client.Issues.GetComment(ctx, "acme", "shop", pull.AppComments()[0].ID)).GetUser().GetLogin(), "bot[bot]")
	check(t, "a long comment", create(strings.Repeat("x", 262_145)), 422)
	id := pull.Comment("visitor", "/preview deploy")
	react := func() int {
		return status(s.client.Reactions.CreateIssueCommentReaction(ctx, "acme", "shop", id, "eyes"))
	}
	check(t, "a reaction, twice", []int{react(), react()}, []int{201, 200})
	pull.Lock()
	check(t, "a comment while locked", create("hello"), 403)

	s.repo.Grant("lee", "maintain")
	level := func(login string) string {
		return value(s.client.Repositories.GetPermissionLevel(ctx, "acme", "shop", login)).GetPermission()
	}
	check(t, "permissions", []string{level("lee"), level("visitor")}, []string{"write", "read"})
}

func TestCompletedCheckRunStaysCompleted(t *testing.T) {
	s, ctx := start(t), t.Context()
	sha := s.open(1).Head()
	run := value(s.client.Checks.CreateCheckRun(ctx, "acme", "shop", github.CreateCheckRunOptions{
		Name: "Preview", HeadSHA: sha, Conclusion: new("failure"),
	}))
	value(s.client.Checks.UpdateCheckRun(ctx, "acme", "shop", run.GetID(),
		github.UpdateCheckRunOptions{Name: "Preview", Status: new("in_progress")}))
	value(s.client.Checks.CreateCheckRun(ctx, "acme", "shop", github.CreateCheckRunOptions{Name: "Preview", HeadSHA: sha}))
	check(t, "the first run", s.repo.CheckRuns(sha)[0].Status, "completed")
	latest := value(s.client.Checks.ListCheckRunsForRef(ctx, "acme", "shop", sha, nil)).CheckRuns
	if len(latest) != 1 || latest[0].GetStatus() != "queued" {
		t.Errorf("listed %v, want only the new run", latest)
	}
}

func TestDeploymentDefaultsBite(t *testing.T) {
	s, ctx := start(t), t.Context()
	request := &github.DeploymentRequest{
		Ref: new(s.open(1).Head()), Environment: new("preview"), TransientEnvironment: new(true),
	}
	_, _, err := s.client.Repositories.CreateDeployment(ctx, "acme", "shop", request)
	if !errors.As(err, new(*github.AcceptedError)) {
		t.Errorf("with auto_merge: got %v, want 202", err)
	}
	request.AutoMerge = new(false)
	check(t, "without required_contexts",
		status(s.client.Repositories.CreateDeployment(ctx, "acme", "shop", request)), 409)
	request.RequiredContexts = &[]string{}
	for range 2 {
		d := value(s.client.Repositories.CreateDeployment(ctx, "acme", "shop", request))
		value(s.client.Repositories.CreateDeploymentStatus(ctx, "acme", "shop", d.GetID(),
			&github.DeploymentStatusRequest{State: new("success")}))
	}
	check(t, "statuses of a superseded transient deployment", len(s.repo.Deployments()[0].Statuses), 1)
	listed := func(environment string) int {
		return len(value(s.client.Repositories.ListDeployments(ctx, "acme", "shop",
			&github.DeploymentsListOptions{Environment: environment})))
	}
	check(t, "deployments by environment", []int{listed("preview"), listed("production")}, []int{2, 0})
}

func TestWebhooksAreSignedOrDropped(t *testing.T) {
	s := start(t)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := github.ValidatePayload(r, []byte(secret)); err != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer app.Close()
	s.SetWebhookURL(app.URL)
	pull := s.repo.Open(fakegithub.Proposal{Number: 1, Head: s.repo.Commit(nil), Author: "visitor", Fork: true})
	s.Switch(func(sw *fakegithub.Switches) { sw.DropWebhooks = true })
	pull.DeleteFork()

	deliveries := s.Deliveries()
	opened, closed := deliveries[len(deliveries)-2], deliveries[len(deliveries)-1]
	check(t, "the answers", []int{opened.Status, closed.Status}, []int{200, 0})
	check(t, "a null head.repo", strings.Contains(string(closed.Body), `"repo":null`), true)
}
