package gcp

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

const (
	annotationJobStamp = "previewbot/stamp"

	// A job's minimum size is larger than a service's.
	minJobMilliCPU = 1000
	minJobMemory   = 512 << 20

	// executionLag is how long a ready job's execution may be missing from the
	// list before it counts as deleted.
	executionLag = 10 * time.Minute
)

func executionName(job spec.Ref, stamp spec.JobStamp) string { return job.Name + "-" + stamp.RunID }

// jobOf encodes a job, without its name. The job's task is built in the same way as a revision.
func jobOf(want spec.WantedJob) *runpb.Job {
	j := want.Spec
	like := serviceOf(spec.Wanted{Spec: spec.Service{
		Image: j.Image, Command: j.Command, Args: j.Args, Env: j.Env, Files: j.Files, VPC: j.VPC, CloudSQL: j.CloudSQL,
		MilliCPU: max(j.MilliCPU, minJobMilliCPU), MemoryBytes: max(j.MemoryBytes, minJobMemory),
	}}, &spec.Live{}).GetTemplate()
	stamp, _ := json.Marshal(want.Stamp) // It has only strings, numbers and lists.
	return &runpb.Job{
		Labels:      want.Marks.Labels(),
		Annotations: map[string]string{annotationJobStamp: string(stamp)},
		Template: &runpb.ExecutionTemplate{TaskCount: 1, Template: &runpb.TaskTemplate{
			Containers: like.GetContainers(), Volumes: like.GetVolumes(), VpcAccess: like.GetVpcAccess(),
			ServiceAccount: j.Account, Timeout: durationOf(j.Timeout),
			// The default is 3.
			Retries: &runpb.TaskTemplate_MaxRetries{MaxRetries: 0},
		}},
		CreateExecution: &runpb.Job_StartExecutionToken{StartExecutionToken: want.Stamp.RunID},
	}
}

func liveJob(ref spec.Ref, job *runpb.Job) *spec.LiveJob {
	live := &spec.LiveJob{
		Ref:        ref,
		Marks:      spec.MarksOfLabels(job.GetLabels()),
		UID:        job.GetUid(),
		Etag:       job.GetEtag(),
		Generation: job.GetGeneration(),
		UpdatedAt:  cmp.Or(job.GetDeleteTime(), job.GetUpdateTime()).AsTime(),
		Deleting:   job.GetDeleteTime() != nil,
	}
	if json.Unmarshal([]byte(job.GetAnnotations()[annotationJobStamp]), &live.Stamp) != nil {
		live.Stamp = spec.JobStamp{}
	}
	return live
}

// noteProgress sets the progress of the execution that the stamp names.
func noteProgress(live *spec.LiveJob, job *runpb.Job, executions []*runpb.Execution, now time.Time) {
	var own *runpb.Execution
	for _, execution := range executions {
		if name := lastSegment(execution.GetName()); name == executionName(live.Ref, live.Stamp) {
			own, live.Execution = execution, name
		}
	}
	if own.GetStartTime() != nil && own.GetCompletionTime() != nil {
		live.Took = max(own.GetCompletionTime().AsTime().Sub(own.GetStartTime().AsTime()), 0)
	}
	switch terminal := job.GetTerminalCondition(); {
	case slices.ContainsFunc(executions, isRunning):
		live.Progress = spec.Running
	case conditionOf(own, "Completed").GetState() == runpb.Condition_CONDITION_SUCCEEDED:
		live.Progress = spec.Succeeded
	case own != nil:
		live.Progress, live.Cause = spec.Unsuccessful, fault.HookFailed
		live.Message = cmp.Or(conditionOf(own, "Completed").GetMessage(), "Cloud Run gave no reason.")
		if cause := causeOf(live.Message); cause != fault.Unknown && neverStarted(own) {
			live.Cause = cause
		}
	case job.GetReconciling():
		live.Progress = spec.Running
	case terminal.GetState() == runpb.Condition_CONDITION_FAILED:
		live.Progress, live.Message = spec.Unsuccessful, cmp.Or(terminal.GetMessage(), "Cloud Run gave no reason.")
		live.Cause = causeOf(live.Message)
	case now.Sub(live.UpdatedAt) > executionLag:
		live.Progress, live.Cause = spec.Unsuccessful, fault.HookFailed
		live.Message = "The job's execution was deleted, so its outcome is unknown."
	}
	live.Message = spec.MaskOwnSecrets(live.Message)
}

// isRunning looks at the condition, because an execution that is cancelled early has no completion time.
func isRunning(execution *runpb.Execution) bool {
	state := conditionOf(execution, "Completed").GetState()
	return state != runpb.Condition_CONDITION_SUCCEEDED && state != runpb.Condition_CONDITION_FAILED
}

func neverStarted(execution *runpb.Execution) bool {
	startFailed := conditionOf(execution, "Started").GetState() == runpb.Condition_CONDITION_FAILED
	noTaskRan := execution.GetStartTime() == nil && execution.GetFailedCount() == 0
	return startFailed || noTaskRan
}

func conditionOf(execution *runpb.Execution, kind string) *runpb.Condition {
	for _, condition := range execution.GetConditions() {
		if condition.GetType() == kind {
			return condition
		}
	}
	return nil
}
