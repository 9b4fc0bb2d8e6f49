package fakegoogle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/run/apiv2/runpb"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

var executionPattern = regexp.MustCompile(`^[a-z][-a-z0-9]{0,61}[a-z0-9]$`)

type job struct {
	region, id string
	state      *runpb.Job
	executions []*execution
	// lifetime ends when the job is deleted, which stops all of its tasks.
	lifetime context.Context
	cancel   context.CancelFunc
}

// Jobs returns every job, by name.
func (s *Server) Jobs() (jobs []*runpb.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.work.jobs)) {
		jobs = append(jobs, proto.CloneOf(s.work.jobs[name].state))
	}
	return jobs
}

func (s *Server) jobOf(r request) (*job, error) {
	if j := s.work.jobs[s.parent(r.region)+"/jobs/"+r.id]; j != nil {
		return j, nil
	}
	return nil, s.notFound("JOB", r.region, r.id)
}

func (s *Server) getJob(r request) (*runpb.Job, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return nil, err
	}
	return j.state, nil
}

func (s *Server) listJobs(r request) (*runpb.ListJobsResponse, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.work.jobs)), func(name string) bool {
		return s.work.jobs[name].region != r.region
	})
	names, next := pageOf(names, r.Query.Get("pageToken"), s.pageSize())
	page := &runpb.ListJobsResponse{NextPageToken: next}
	for _, name := range names {
		page.Jobs = append(page.Jobs, s.work.jobs[name].state)
	}
	return page, nil
}

func (s *Server) createJob(r request) (*longrunningpb.Operation, error) {
	want := new(runpb.Job)
	if err := r.decode(want); err != nil {
		return nil, err
	}
	if want.GetName() != "" {
		return nil, invalid("job.name must be empty on CreateJobRequest")
	}
	r.id = r.Query.Get("jobId")
	if _, err := s.jobOf(r); err == nil {
		return nil, status.Errorf(codes.AlreadyExists, "Resource '%s' already exists.", r.id)
	}
	fresh := &runpb.Job{
		Name: s.parent(r.region) + "/jobs/" + r.id, Uid: uuid.NewString(), CreateTime: timestamppb.Now(),
		LatestCreatedExecution: &runpb.ExecutionReference{},
	}
	return s.acceptJob(&job{region: r.region, id: r.id, state: fresh}, want)
}

func (s *Server) updateJob(r request) (*longrunningpb.Operation, error) {
	want := new(runpb.Job)
	j, err := s.jobOf(r)
	if err := cmp.Or(err, r.decode(want)); err != nil {
		return nil, err
	}
	if j.state.GetDeleteTime() != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "Resource '%s' is being deleted and cannot be updated.", j.id)
	}
	if err := j.checkEtag(want.GetEtag()); err != nil && !s.switches.IgnoreUpdateEtags {
		return nil, err
	}
	return s.acceptJob(j, want)
}

func (j *job) checkEtag(etag string) error {
	return (&service{id: j.id, state: &runpb.Service{Etag: j.state.GetEtag()}}).checkEtag(etag)
}

// acceptJob replaces a job. When the update is done, a token that names no existing execution
// starts a new execution. This happens even if another execution is running.
func (s *Server) acceptJob(j *job, next *runpb.Job) (*longrunningpb.Operation, error) {
	if err := s.validateJob(j.id, next); err != nil {
		return nil, err
	}
	task := next.GetTemplate().GetTemplate()
	task.Timeout = cmp.Or(task.GetTimeout(), durationpb.New(600*time.Second))
	task.ServiceAccount = cmp.Or(task.GetServiceAccount(), s.project.Number+"-compute@developer.gserviceaccount.com")
	if task.GetRetries() == nil {
		task.Retries = &runpb.TaskTemplate_MaxRetries{MaxRetries: 3}
	}
	old := j.state
	next.Name, next.Uid, next.CreateTime = old.GetName(), old.GetUid(), old.GetCreateTime()
	next.LatestCreatedExecution = old.GetLatestCreatedExecution()
	next.Generation, next.ObservedGeneration = old.GetGeneration(), old.GetObservedGeneration()
	next.ExecutionCount = old.GetExecutionCount()
	if j.lifetime == nil {
		j.lifetime, j.cancel = context.WithCancel(s.lifetime)
	}
	j.state, s.work.jobs[next.GetName()] = next, j
	return s.beginJob(j, func() *failure { return s.execute(j, next.GetStartExecutionToken(), task) })
}

func (s *Server) validateJob(id string, j *runpb.Job) error {
	task, token := j.GetTemplate().GetTemplate(), j.GetStartExecutionToken()
	switch account := task.GetServiceAccount(); {
	case len(task.GetContainers()) != 1 || j.GetTemplate().GetTaskCount() > 1 || j.GetRunExecutionToken() != "":
		return status.Error(codes.Unimplemented, "The sandbox runs one task with one container, by start_execution_token.")
	case !executionPattern.MatchString(id), token != "" && !executionPattern.MatchString(id+"-"+token):
		return invalid("The job's name and token must be lowercase letters, digits and hyphens, " +
			"and fewer than 63 characters together.")
	case s.noActAs[account], s.accountUnusable(account, s.switches.Accounts.ActAsDelay):
		return status.Errorf(codes.PermissionDenied,
			"Permission 'iam.serviceaccounts.actAs' denied on service account %s (or it may not exist).", account)
	case task.GetTimeout().AsDuration() > 168*time.Hour:
		return invalid("template.template.timeout: must be at most 168 hours.")
	}
	c := task.GetContainers()[0]
	like := &runpb.RevisionTemplate{
		Containers: task.GetContainers(), Volumes: task.GetVolumes(), VpcAccess: task.GetVpcAccess(),
	}
	hasProbe := c.GetStartupProbe() != nil || c.GetLivenessProbe() != nil
	if len(c.GetPorts()) > 0 || hasProbe || c.GetResources().GetCpuIdle() {
		return invalid("template.template.containers[0]: a job has no port, probe or cpu_idle.")
	}
	return cmp.Or(validateMetadata(j.GetLabels(), j.GetAnnotations()), validateTemplate(like),
		validateContainer(c, true), validateMounts(like, c), validateResources(like, c))
}

func (s *Server) deleteJob(r request) (*longrunningpb.Operation, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return nil, err
	}
	if err := j.checkEtag(r.Query.Get("etag")); err != nil {
		return nil, err
	}
	j.state.DeleteTime = timestamppb.Now()
	return s.beginJob(j, func() *failure {
		j.cancel()
		if s.work.jobs[j.state.GetName()] == j {
			delete(s.work.jobs, j.state.GetName())
		}
		return nil
	})
}

// beginJob marks a job as just written. After the rollout time, settle runs
// under the lock and ends the operation.
func (s *Server) beginJob(j *job, settle func() *failure) (*longrunningpb.Operation, error) {
	if s.lifetime.Err() != nil {
		return nil, status.Error(codes.Unavailable, "The service is currently unavailable.")
	}
	version, state := s.nextVersion(), j.state
	state.Generation++
	state.Reconciling, state.TerminalCondition = true, &runpb.Condition{State: runpb.Condition_CONDITION_PENDING}
	state.UpdateTime = timestamppb.New(time.UnixMicro(version))
	state.Etag = fmt.Sprintf(`"%d/%s"`, version, path.Base(state.GetName()))
	op, generation, delay := newOperation(s.parent(j.region), state), state.GetGeneration(), s.switches.RolloutTime
	s.operations[op.name] = op
	s.running.Go(func() {
		if !sleep(s.lifetime, delay) {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		failed := settle()
		if j.state.GetGeneration() == generation {
			state.Reconciling, state.ObservedGeneration, state.TerminalCondition = false, generation, condition("Ready", failed)
		}
		var outcome *status.Status
		if failed != nil {
			outcome = status.New(failed.code, failed.message)
		}
		op.finish(state, outcome)
	})
	return op.proto()
}
