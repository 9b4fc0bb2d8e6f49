package spec

import (
	"time"

	"github.com/previewbot/previewbot/internal/fault"
)

// Hook names a moment at which a job runs.
type Hook string

// The keys of `hooks`.
const (
	Setup    Hook = "setup"
	Migrate  Hook = "migrate"
	Teardown Hook = "teardown"
)

// SecretFile is a Secret Manager version that a container reads as a file.
type SecretFile struct {
	// Path is absolute and clean.
	Path string `json:"path"`
	// Secret is as in EnvVar.
	Secret  string `json:"secret"`
	Version string `json:"version"`
}

// Job is one task that runs once, with no retries. Its fields mean what those of
// Service do. The JSON form is stored in the ledger and on the job.
type Job struct {
	Image       string        `json:"image"`
	Command     []string      `json:"command,omitempty"`
	Args        []string      `json:"args,omitempty"`
	Env         []EnvVar      `json:"env,omitempty"`
	Files       []SecretFile  `json:"files,omitempty"`
	MilliCPU    int64         `json:"milliCPU,omitempty"`
	MemoryBytes int64         `json:"memoryBytes,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	Account     string        `json:"account,omitempty"`
	VPC         *VPC          `json:"vpc,omitempty"`
	CloudSQL    []string      `json:"cloudSQL,omitempty"`
}

// Secrets returns those that the job reads, with repeats.
func (j *Job) Secrets() []string { return secretsOf(j.Env, j.Files) }

func secretsOf(env []EnvVar, files []SecretFile) (secrets []string) {
	for _, v := range env {
		if v.Secret != "" {
			secrets = append(secrets, v.Secret)
		}
	}
	for _, file := range files {
		secrets = append(secrets, file.Secret)
	}
	return secrets
}

// JobStamp records on a preview's one job what it was last started for, and
// what had happened before. It is stored as JSON in an annotation.
type JobStamp struct {
	Hook    Hook   `json:"hook"`
	Commit  string `json:"commit,omitempty"`
	Image   string `json:"image,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Try counts the runs of one hook for one purpose, from 1.
	Try int `json:"try"`
	// RunID is the suffix of the execution's name: lower-case letters and digits.
	RunID string `json:"token"`
	// SetUp means that setup had succeeded.
	SetUp bool `json:"setUp,omitempty"`
	// Teardown is what to run at removal, should the ledger be lost.
	Teardown *Job `json:"teardown,omitempty"`
}

// WantedJob is one write to a job, which starts one execution.
type WantedJob struct {
	Ref
	Marks Marks
	Stamp JobStamp
	Spec  Job
}

// LiveJob is a job, and the execution that its stamp names, as they were read.
type LiveJob struct {
	Ref
	Marks      Marks
	Stamp      JobStamp
	UID, Etag  string
	Generation int64
	UpdatedAt  time.Time
	Deleting   bool

	// Progress is Running from the write until the stamp's execution has ended,
	// and while any later execution, such as one started by hand, has not.
	Progress Progress
	// Execution is the short name of the stamp's execution, once there is one.
	Execution string
	// Cause and Message explain Unsuccessful. The cause is HookFailed if the task was
	// started, and otherwise why the job could not start it.
	Cause   fault.Cause
	Message string
}
