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
	Seed     Hook = "seed"
	Teardown Hook = "teardown"
)

// SecretFile is a Secret Manager version that a container reads as a file.
type SecretFile struct {
	// Path is absolute and clean.
	Path string `json:"path"`
	// Secret has the same form as EnvVar.Secret.
	Secret  string `json:"secret"`
	Version string `json:"version"`
}

// Job is one task that runs once, with no retries. Its fields have the same meaning as in Service. The
// JSON form is stored in the ledger and on the Cloud Run job.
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

// Secrets returns the secrets that the job reads. The result may contain duplicates.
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

// JobStamp records why a preview's job was last started, and what had happened before that. A preview
// has one job for all its hooks. The stamp is stored as JSON in an annotation on the job.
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
	// Data identifies the databases that the run works on.
	Data []string `json:"data,omitempty"`
	// Migrated and Seeded are what the ledger's Hooks held before the run.
	Migrated string   `json:"migrated,omitempty"`
	Seeded   []string `json:"seeded,omitempty"`
	// Teardown is the job to run at removal. This copy is used if the ledger is lost.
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

	// Progress is Running from the write until the stamp's execution ends. It is also Running while any
	// later execution runs, such as one that a person started.
	Progress Progress
	// Execution is the short name of the stamp's execution, once there is one.
	Execution string
	// Took is how long that execution's task ran, or zero if that is not known.
	Took time.Duration
	// Cause and Message explain an Unsuccessful execution. The cause is HookFailed if the task started.
	// Otherwise the cause says why the task could not start.
	Cause   fault.Cause
	Message string
}
