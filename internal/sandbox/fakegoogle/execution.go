package fakegoogle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Execution holds the inputs of a job's only task.
type Execution struct {
	Name, Image, Account string
	// Command holds the command and then its arguments.
	Command []string
	// Env holds NAME=value entries, and Files maps paths to contents. Both include the values of secrets.
	Env   []string
	Files map[string]string
	// Source is what the image was built from, if a build made it.
	Source Source
	// Overlapped is true if another execution of the job was still running.
	Overlapped bool
	// Failed is true if the execution has ended with a failure.
	Failed bool
}

// ExecutionResult is how a task ends. The zero value is success.
type ExecutionResult struct {
	ExitCode int
	Logs     []string
}

type execution struct {
	Execution
	state *runpb.Execution
}

// OnExecution sets what later tasks do. run is called for each attempt, and may block until
// ctx ends. ctx ends when the task times out or its job is deleted.
func (s *Server) OnExecution(run func(ctx context.Context, e Execution) ExecutionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.onExecution = run
}

// Executions returns every execution that has started, oldest first. Deleted executions are included.
func (s *Server) Executions() (all []Execution) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.work.executions {
		all = append(all, e.Execution)
	}
	return all
}

// Run writes the task's source to dir, and runs the task there as a local process. env overrides
// the task's own variables. The process inherits no other variables.
func (e Execution) Run(ctx context.Context, dir string, env ...string) ExecutionResult {
	var err error
	for name, content := range e.Source {
		file := filepath.Join(dir, filepath.FromSlash(name))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o700))
	}
	if err != nil || len(e.Command) == 0 {
		return ExecutionResult{
			ExitCode: 1, Logs: []string{fmt.Sprintf("Application failed to start: %q: %v", e.Command, err)},
		}
	}
	cmd := exec.CommandContext(ctx, e.Command[0], e.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, slices.Concat(e.Env, env), time.Second
	out, err := cmd.CombinedOutput()
	result := ExecutionResult{
		ExitCode: cmd.ProcessState.ExitCode(), Logs: strings.Split(strings.TrimSpace(string(out)), "\n"),
	}
	if cmd.ProcessState == nil {
		result.Logs = []string{"Application failed to start: " + err.Error()}
	}
	return result
}

// execute starts the execution that a token names, unless the job already has that execution.
func (s *Server) execute(j *job, token string, task *runpb.TaskTemplate) *failure {
	id, c := j.id+"-"+token, task.GetContainers()[0]
	exists := slices.ContainsFunc(j.executions, func(e *execution) bool { return e.Name == id })
	if token == "" || j.lifetime.Err() != nil || exists {
		return nil
	}
	in, failed := s.resolveInputs(c, task.GetVolumes(), task.GetServiceAccount())
	if failed != nil {
		return failed
	}
	e := &execution{
		Execution: Execution{
			Name: id, Image: c.GetImage(), Account: task.GetServiceAccount(),
			Command: slices.Concat(c.GetCommand(), c.GetArgs()),
			Env:     append(in.env, "CLOUD_RUN_JOB="+j.id, "CLOUD_RUN_EXECUTION="+id), Files: in.files, Source: in.image.source,
			Overlapped: slices.ContainsFunc(s.work.executions, func(e *execution) bool {
				return e.state.GetJob() == j.id && e.state.GetReconciling()
			}),
		},
		state: &runpb.Execution{
			Name: j.state.GetName() + "/executions/" + id, Job: j.id, TaskCount: 1, RunningCount: 1, Template: task,
			Reconciling: true,
			CreateTime:  timestamppb.Now(), StartTime: timestamppb.Now(),
			Conditions: []*runpb.Condition{
				condition("Started", nil), {Type: "Completed", State: runpb.Condition_CONDITION_RECONCILING},
			},
		},
	}
	j.executions, s.work.executions = append(j.executions, e), append(s.work.executions, e)
	j.state.ExecutionCount++
	j.state.LatestCreatedExecution = &runpb.ExecutionReference{
		Name: id, CreateTime: e.state.GetCreateTime(), CompletionStatus: runpb.ExecutionReference_EXECUTION_RUNNING,
	}
	run, reference := s.work.onExecution, j.state.GetLatestCreatedExecution()
	if runtime := s.runtime; in.image.Local != "" {
		in.env = e.Env
		run = func(ctx context.Context, _ Execution) ExecutionResult { return runtime.runTask(ctx, j.id, c, in) }
	}
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(j.lifetime, task.GetTimeout().AsDuration())
		defer cancel()
		result := run(ctx, e.Execution)
		for retries := task.GetMaxRetries(); result.ExitCode != 0 && retries > 0; retries-- {
			result = run(ctx, e.Execution)
		}
		s.endExecution(j, e, reference, result)
	})
	return nil
}

func (s *Server) endExecution(j *job, e *execution, reference *runpb.ExecutionReference, result ExecutionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range result.Logs {
		s.logWork("cloud_run_job", stdout, map[string]string{"location": j.region, "job_name": j.id},
			map[string]string{executionLabel: e.Name}, line)
	}
	e.state.Reconciling, e.state.RunningCount, e.state.CompletionTime = false, 0, timestamppb.Now()
	reference.CompletionTime = e.state.GetCompletionTime()
	var failed *failure
	if result.ExitCode == 0 {
		e.state.SucceededCount, reference.CompletionStatus = 1, runpb.ExecutionReference_EXECUTION_SUCCEEDED
	} else {
		e.Failed = true
		e.state.FailedCount, reference.CompletionStatus = 1, runpb.ExecutionReference_EXECUTION_FAILED
		failed = &failure{
			message: fmt.Sprintf("Task %s-task0 failed with exit code: %d and message: The container exited with an error.",
				e.Name, result.ExitCode),
		}
	}
	e.state.Conditions[1] = condition("Completed", failed)
}

// listExecutions returns all executions on one page, newest first.
func (s *Server) listExecutions(r request) (*runpb.ListExecutionsResponse, error) {
	page := new(runpb.ListExecutionsResponse)
	if j, err := s.jobOf(r); err == nil {
		for _, e := range slices.Backward(j.executions) {
			page.Executions = append(page.Executions, e.state)
		}
	}
	return page, nil
}
