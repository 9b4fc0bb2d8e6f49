package fakegoogle

import (
	"context"
	"net/http"
	"regexp"

	"google.golang.org/grpc/status"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// The methods that builds and hooks use.
const (
	CreateBuild    wire.Op = "cloudbuild.builds.create"
	GetBuild       wire.Op = "cloudbuild.builds.get"
	ListBuilds     wire.Op = "cloudbuild.builds.list"
	CancelBuild    wire.Op = "cloudbuild.builds.cancel"
	PutObject      wire.Op = "storage.objects.create"
	ListObjects    wire.Op = "storage.objects.list"
	DeleteObject   wire.Op = "storage.objects.delete"
	ListPackages   wire.Op = "artifactregistry.packages.list"
	DeletePackage  wire.Op = "artifactregistry.packages.delete"
	CreateJob      wire.Op = "run.jobs.create"
	GetJob         wire.Op = "run.jobs.get"
	ListJobs       wire.Op = "run.jobs.list"
	UpdateJob      wire.Op = "run.jobs.update"
	DeleteJob      wire.Op = "run.jobs.delete"
	ListExecutions wire.Op = "run.executions.list"
)

// work is the state of Cloud Build, its storage, and Cloud Run's jobs.
type work struct {
	// buildEnvs is keyed by account. objects is keyed by BUCKET/NAME.
	buildEnvs map[string]buildEnv
	objects   map[string]object
	builds    []*build
	onBuild   func(context.Context, Build) BuildResult
	// buildsAtOnce and buildRegions set no limit if they are zero.
	buildsAtOnce int
	buildRegions []string

	jobs        map[string]*job
	executions  []*execution
	onExecution func(context.Context, Execution) ExecutionResult
}

func newWork() work {
	return work{
		buildEnvs: map[string]buildEnv{}, objects: map[string]object{}, jobs: map[string]*job{},
		onBuild:     func(_ context.Context, b Build) BuildResult { return b.Result() },
		onExecution: func(context.Context, Execution) ExecutionResult { return ExecutionResult{} },
	}
}

func (s *Server) workRoutes() []route {
	const (
		location = `/projects/(?P<project>[^/]+)/locations/(?P<region>[^/]+)`
		builds   = `/v1` + location + `/builds`
		packages = `/v1` + location + `/repositories/(?P<id>[^/]+)/packages`
		objects  = `/storage/v1/b/(?P<id>[^/]+)/o`
		jobs     = `/v2` + location + `/jobs`
		id       = `/(?P<id>[^/:]+)`
	)
	on := func(pattern string) *regexp.Regexp { return regexp.MustCompile("^" + pattern + "$") }
	return []route{
		{on(`POST ` + builds), CreateBuild, true, rest(s, s.createBuild)},
		{on(`GET ` + builds), ListBuilds, false, rest(s, s.listBuilds)},
		{on(`GET ` + builds + id), GetBuild, false, rest(s, s.getBuild)},
		{on(`POST ` + builds + id + `:cancel`), CancelBuild, true, rest(s, s.cancelBuild)},
		{on(`POST /upload` + objects), PutObject, true, s.inBucket(s.putObject)},
		{on(`GET ` + objects), ListObjects, false, s.inBucket(s.listObjects)},
		{on(`DELETE ` + objects + `/(?P<child>.+)`), DeleteObject, true, s.inBucket(s.deleteObject)},
		{on(`GET ` + packages), ListPackages, false, rest(s, s.listPackages)},
		{on(`DELETE ` + packages + `/(?P<child>.+)`), DeletePackage, true, rest(s, s.deletePackage)},
		{on(`POST ` + jobs), CreateJob, true, rpc(s, s.createJob)},
		{on(`GET ` + jobs), ListJobs, false, rpc(s, s.listJobs)},
		{on(`GET ` + jobs + id), GetJob, false, rpc(s, s.getJob)},
		{on(`PATCH ` + jobs + id), UpdateJob, true, rpc(s, s.updateJob)},
		{on(`DELETE ` + jobs + id), DeleteJob, true, rpc(s, s.deleteJob)},
		{on(`GET ` + jobs + id + `/executions`), ListExecutions, false, rpc(s, s.listExecutions)},
	}
}

// rest is like rpc, for the APIs whose messages are plain JSON.
func rest[T any](s *Server, method func(request) (T, error)) handler {
	return func(_ context.Context, r request) wire.Reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		result, err := method(r)
		if err != nil {
			return refusalOf(status.Convert(err))
		}
		return wire.JSON(http.StatusOK, result)
	}
}
