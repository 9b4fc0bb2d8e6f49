package fakegoogle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/cloudbuild/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var buildTerm = regexp.MustCompile(`(tags|status)="([^"]*)"`)

// Source maps paths to file contents.
type Source map[string]string

// Step is one step of a build, with the values that its container receives.
type Step struct {
	// Name is the step's image.
	ID, Name, Entrypoint string
	// Env holds NAME=VALUE for each variable, including the secret variables.
	Args, Env []string
}

// Build holds the inputs and the progress of a build.
type Build struct {
	ID, Region, Status string
	// Account is the email address of the build's service account.
	Account string
	// Machine is the machine type, or empty for the default.
	Machine string
	// Request is the complete request that created the build.
	Request string
	Steps   []Step
	// Archive is the uploaded source, a gzipped tar file. Steps run in its root.
	Archive []byte
	// Source holds the files in the last step's build context. Paths are relative to the context.
	Source Source
	// Log adds a line to the last step's log.
	Log func(line string)
	// Image is the first image that the build pushed, as a reference by digest.
	Image string

	// workspace holds every file in the archive.
	workspace Source
}

type build struct {
	Build
	state *cloudbuild.Build
	run   func(context.Context, Build) BuildResult
	// stop is nil until the build leaves the queue.
	stop context.CancelFunc
}

func (b Build) lastArgs() []string { return b.Steps[len(b.Steps)-1].Args }

// Flags returns the values of a flag of the last step, such as "--file".
func (b Build) Flags(flag string) (values []string) {
	for _, arg := range b.lastArgs() {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// Context returns the folder of the archive that the last step builds.
func (b Build) Context() string {
	args := b.lastArgs()
	if paths := b.Flags("--path"); len(paths) > 0 {
		return paths[0]
	}
	if len(b.Flags("--file")) > 0 {
		return args[len(args)-1]
	}
	return "."
}

// Dockerfile returns the text of the file that the last step's --file names.
func (b Build) Dockerfile() (text string, found bool) {
	for _, file := range b.Flags("--file") {
		text, found = b.workspace[file]
	}
	return text, found
}

// Builds returns every build, oldest first.
func (s *Server) Builds() []Build {
	s.mu.Lock()
	defer s.mu.Unlock()
	builds := make([]Build, len(s.work.builds))
	for i, b := range s.work.builds {
		builds[i] = b.Build
		builds[i].Status = b.state.Status
	}
	return builds
}

// AllowBuildsOnlyIn rejects builds in every other region, as Google does for some projects.
// With no arguments, it allows every region.
func (s *Server) AllowBuildsOnlyIn(regions ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.work.buildRegions = regions
}

func (s *Server) createBuild(r request) (*cloudbuild.Operation, error) {
	state := &cloudbuild.Build{Options: new(cloudbuild.BuildOptions), AvailableSecrets: new(cloudbuild.Secrets)}
	if err := json.Unmarshal(r.Body, state); err != nil {
		return nil, invalid("Invalid JSON payload received. %v", err)
	}
	if allowed := s.work.buildRegions; len(allowed) > 0 && !slices.Contains(allowed, r.region) {
		return nil, status.Error(codes.FailedPrecondition,
			"failed precondition: due to quota restrictions, cannot run builds in this region. Please contact support.")
	}
	if err := cmp.Or(s.validateBuild(state), validateSteps(state), validateBuildSecrets(state)); err != nil {
		return nil, err
	}
	archive, err := s.fetchSource(state)
	if err != nil {
		return nil, err
	}
	workspace, err := unpack(archive)
	if err != nil {
		return nil, invalid("could not unpack source: %v", err)
	}
	state.Id, state.ProjectId, state.Status = uuid.NewString(), s.project.ID, "QUEUED"
	state.Name, state.CreateTime = s.parent(r.region)+"/builds/"+state.Id, s.buildTime()
	b := &build{state: state, run: s.work.onBuild, Build: Build{
		ID: state.Id, Region: r.region, Account: path.Base(state.ServiceAccount), Machine: state.Options.MachineType,
		Request: string(r.Body), Steps: stepsOf(state), Archive: archive, workspace: workspace,
	}}
	b.Source = workspace.under(b.Context())
	b.Log = func(line string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.logStep(b, line)
	}
	s.work.builds = append(s.work.builds, b)
	// The reply shows every build as queued, even one that starts at once.
	metadata, err := json.Marshal(&cloudbuild.BuildOperationMetadata{Build: state})
	s.startQueuedBuilds()
	return &cloudbuild.Operation{Name: s.parent(r.region) + "/operations/" + state.Id, Metadata: metadata}, err
}

func (s *Server) buildTime() string {
	return time.UnixMicro(s.nextVersion()).UTC().Format(time.RFC3339Nano)
}

func stepsOf(b *cloudbuild.Build) (steps []Step) {
	unescape := func(texts []string) (plain []string) {
		for _, text := range texts {
			plain = append(plain, strings.ReplaceAll(text, "$$", "$"))
		}
		return plain
	}
	for _, step := range b.Steps {
		steps = append(steps, Step{
			ID: step.Id, Name: step.Name, Entrypoint: step.Entrypoint, Args: unescape(step.Args), Env: unescape(step.Env),
		})
	}
	return steps
}

func (s *Server) fetchSource(b *cloudbuild.Build) ([]byte, error) {
	from := b.Source.StorageSource
	stored, ok := s.work.objects[from.Bucket+"/"+from.Object]
	switch {
	case s.work.buildEnvs[path.Base(b.ServiceAccount)].bucket != from.Bucket:
		return nil, status.Errorf(codes.PermissionDenied,
			"could not resolve source: %s does not have storage.objects.get access", b.ServiceAccount)
	case !ok || cmp.Or(from.Generation, stored.generation) != stored.generation:
		return nil, invalid("could not resolve source: no such object: %s/%s", from.Bucket, from.Object)
	}
	return stored.content, nil
}

func unpack(archive []byte) (Source, error) {
	inflated, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for source, in := (Source{}), tar.NewReader(inflated); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return source, nil
		}
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(in)
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg {
			source[header.Name] = string(content)
		}
	}
}

// under returns the files in a folder, with paths relative to that folder.
func (s Source) under(folder string) Source {
	if folder == "." {
		return s
	}
	files := Source{}
	for name, content := range s {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			files[rest] = content
		}
	}
	return files
}

func (s *Server) buildOf(r request) (*build, error) {
	if i := slices.IndexFunc(s.work.builds, func(b *build) bool { return b.ID == r.id && b.Region == r.region }); i >= 0 {
		return s.work.builds[i], nil
	}
	return nil, status.Error(codes.NotFound, "Requested entity was not found.")
}

func (s *Server) getBuild(r request) (*cloudbuild.Build, error) {
	b, err := s.buildOf(r)
	if err != nil {
		return nil, err
	}
	return b.state, nil
}

func (s *Server) cancelBuild(r request) (*cloudbuild.Build, error) {
	b, err := s.buildOf(r)
	if err != nil {
		return nil, err
	}
	if b.state.FinishTime != "" {
		return nil, status.Error(codes.FailedPrecondition, "The build has already finished.")
	}
	s.finishBuild(b, "CANCELLED")
	return b.state, nil
}

// listBuilds returns the newest builds first. A build must match all of the filter's tags, and one of its statuses.
func (s *Server) listBuilds(r request) (*cloudbuild.ListBuildsResponse, error) {
	terms := map[string][]string{}
	for _, term := range buildTerm.FindAllStringSubmatch(r.Query.Get("filter"), -1) {
		terms[term[1]] = append(terms[term[1]], term[2])
	}
	page := new(cloudbuild.ListBuildsResponse)
	from, err := strconv.Atoi(cmp.Or(r.Query.Get("pageToken"), strconv.Itoa(len(s.work.builds)-1)))
	if err != nil || from >= len(s.work.builds) {
		return nil, invalid("invalid page token")
	}
	for i := from; i >= 0; i-- {
		b := s.work.builds[i]
		untagged := slices.ContainsFunc(terms["tags"], func(tag string) bool { return !slices.Contains(b.state.Tags, tag) })
		otherStatus := terms["status"] != nil && !slices.Contains(terms["status"], b.state.Status)
		if b.Region != r.region || untagged || otherStatus {
			continue
		}
		if len(page.Builds) == s.pageSize() {
			page.NextPageToken = strconv.Itoa(i)
			break
		}
		page.Builds = append(page.Builds, b.state)
	}
	return page, nil
}
