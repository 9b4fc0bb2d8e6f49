// Package detect reads a repository and proposes its first preview.yaml.
//
// It only reads. It runs none of the repository's code, follows no link out of the repository, never
// opens .env, and copies no value that looks like a credential. Each kind of file has one reader.
package detect

// Proposal is a config, with what its author should know.
type Proposal struct {
	Config Config
	Notes  []Note
	// buildpacks is true if the only service's command was written for an image that buildpacks make.
	buildpacks bool
}

// Note is one sentence of the report.
type Note struct {
	Kind NoteKind
	// Source is the path of the file that the note is about, from the repository's root. It may be empty.
	Source string
	Text   string
}

// NoteKind is the section of the report that a note belongs in.
type NoteKind int

// The kinds of note, in the report's order.
const (
	// Found says what was detected.
	Found NoteKind = iota
	// Alternative names the other likely answer, where one was picked.
	Alternative
	// Dropped names a setting that the config leaves out.
	Dropped
	// Needed names something that only a person can supply.
	Needed
)

// Config is the part of preview.yaml that detection writes. A zero field is left out.
type Config struct {
	Services  map[string]*Service `yaml:"services"`
	Primary   string              `yaml:"primary,omitempty"`
	Routes    map[string]string   `yaml:"routes,omitempty"`
	Databases map[string]struct{} `yaml:"databases,omitempty"`
	Hooks     map[string]*Hook    `yaml:"hooks,omitempty"`
}

// Service is one entry of `services`.
type Service struct {
	Container    `yaml:",inline"`
	Static       *Static               `yaml:"static,omitempty"`
	CPUIdle      *bool                 `yaml:"cpu_idle,omitempty"`
	MaxInstances int                   `yaml:"max_instances,omitempty"`
	Workers      map[string]*Process   `yaml:"workers,omitempty"`
	Sidecars     map[string]*Container `yaml:"sidecars,omitempty"`
}

// Container holds the keys that a service and a sidecar share.
type Container struct {
	Image   string `yaml:"image,omitempty"`
	Build   *Build `yaml:"build,omitempty"`
	Port    int    `yaml:"port,omitempty"`
	Process `yaml:",inline"`
	// Files maps a path in the container to a file's path in the repository.
	Files        map[string]string `yaml:"files,omitempty"`
	CPU          string            `yaml:"cpu,omitempty"`
	Memory       string            `yaml:"memory,omitempty"`
	StartupProbe *Probe            `yaml:"startup_probe,omitempty,flow"`
	DependsOn    []string          `yaml:"depends_on,omitempty,flow"`
}

// Process holds the keys that containers, workers and hooks share. Values are in the config's syntax,
// so a literal ${ must be written $${.
type Process struct {
	Command Command           `yaml:"command,omitempty,flow"`
	Args    []string          `yaml:"args,omitempty,flow"`
	Env     map[string]string `yaml:"env,omitempty"`
	Secrets map[string]Secret `yaml:"secrets,omitempty"`
}

// Command is a program and its arguments. A single item is written as one string, which is a command line.
type Command []string

// Secret is a secret that the bot makes.
type Secret struct {
	Database string `yaml:"database,omitempty"`
	Part     string `yaml:"part,omitempty"`
	Generate bool   `yaml:"generate,omitempty"`
}

// Build is a service's or a sidecar's `build`.
type Build struct {
	Context    string            `yaml:"context,omitempty"`
	Dockerfile string            `yaml:"dockerfile,omitempty"`
	Target     string            `yaml:"target,omitempty"`
	Args       map[string]string `yaml:"args,omitempty"`
}

// Static is a service's `static`.
type Static struct {
	Context string `yaml:"context,omitempty"`
	Image   string `yaml:"image,omitempty"`
	Command string `yaml:"command,omitempty"`
	Output  string `yaml:"output,omitempty"`
	SPA     bool   `yaml:"spa,omitempty"`
}

// Hook is one entry of `hooks`.
type Hook struct {
	Service string `yaml:"service,omitempty"`
	Process `yaml:",inline"`
}

// Probe is an HTTP startup probe.
type Probe struct {
	HTTP             HTTPProbe `yaml:"http"`
	Period           string    `yaml:"period,omitempty"`
	FailureThreshold int       `yaml:"failure_threshold,omitempty"`
}

// HTTPProbe is the request that a probe makes.
type HTTPProbe struct {
	Path string `yaml:"path"`
	Port int    `yaml:"port,omitempty"`
}
