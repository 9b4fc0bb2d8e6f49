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

var (
	buildTag     = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	substitution = regexp.MustCompile(`\$\{?[A-Z_]`)
	buildTerm    = regexp.MustCompile(`(tags|status)="([^"]*)"`)
)

// Source is the files of a build's context, by path.
type Source map[string]string

// Build is what a build was given, and how far it has got.
type Build struct {
	ID, Status string
	// Account is an address.
	Account string
	// Request is the whole of what was sent.
	Request string
	// Args are the first step's, as its program gets them.
	Args   []string
	Source Source
	// Image is the first that was pushed, by digest.
	Image string
}

type build struct {
	Build
	region string
	state  *cloudbuild.Build
	stop   context.CancelFunc
}

// Flags returns the values of a flag of the first step, such as "--file".
func (b Build) Flags(flag string) (values []string) {
	for _, arg := range b.Args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			values = append(values, value)
		}
	}
	return values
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

func (s *Server) createBuild(r request) (*cloudbuild.Operation, error) {
	state := new(cloudbuild.Build)
	if err := json.Unmarshal(r.Body, state); err != nil {
		return nil, invalid("Invalid JSON payload received. %v", err)
	}
	if err := s.validateBuild(state); err != nil {
		return nil, err
	}
	source, err := s.fetchSource(state)
	if err != nil {
		return nil, err
	}
	state.Id, state.ProjectId, state.Status = uuid.NewString(), s.project.ID, "WORKING"
	state.Name, state.CreateTime = s.parent(r.region)+"/builds/"+state.Id, time.UnixMicro(s.nextVersion()).UTC().Format(time.RFC3339Nano)
	ctx, stop := context.WithCancel(s.life)
	b := &build{region: r.region, state: state, stop: stop, Build: Build{ID: state.Id, Account: path.Base(state.ServiceAccount), Request: string(r.Body), Source: source}}
	for _, arg := range state.Steps[0].Args {
		b.Args = append(b.Args, strings.ReplaceAll(arg, "$$", "$"))
	}
	s.work.builds = append(s.work.builds, b)
	given, run := b.Build, s.work.onBuild
	s.running.Go(func() {
		defer stop()
		s.endBuild(b, run(ctx, given))
	})
	metadata, err := json.Marshal(&cloudbuild.BuildOperationMetadata{Build: state})
	return &cloudbuild.Operation{Name: s.parent(r.region) + "/operations/" + state.Id, Metadata: metadata}, err
}

func (s *Server) validateBuild(b *cloudbuild.Build) error {
	account, named := strings.CutPrefix(b.ServiceAccount, "projects/"+s.project.ID+"/serviceAccounts/")
	_, exists := s.work.workshops[account]
	switch logging := cmp.Or(b.Options, &cloudbuild.BuildOptions{}).Logging; {
	case s.life.Err() != nil:
		return status.Error(codes.Unavailable, "The service is currently unavailable.")
	case len(b.Steps) == 0 || len(b.Images) == 0 || b.Source == nil || b.Source.StorageSource == nil || !named:
		return invalid("The sandbox takes builds that have steps, images, a storage source and an account of this project.")
	case !exists || s.noActAs[account]:
		return status.Errorf(codes.PermissionDenied, "Permission 'iam.serviceaccounts.actAs' denied on service account %s (or it may not exist).", account)
	case b.LogsBucket == "" && logging != "CLOUD_LOGGING_ONLY" && logging != "NONE":
		return invalid("if 'build.service_account' is specified, the build must either specify 'build.logs_bucket' or use the CLOUD_LOGGING_ONLY or NONE logging options")
	case slices.ContainsFunc(b.Tags, func(tag string) bool { return !buildTag.MatchString(tag) }):
		return invalid("invalid build: invalid build tag in %q", b.Tags)
	}
	for _, step := range b.Steps {
		for _, text := range slices.Concat(step.Args, step.Env) {
			if substitution.MatchString(strings.ReplaceAll(text, "$$", "")) {
				return invalid("invalid value for 'build.substitutions': a key in the template %q is not a valid built-in substitution", text)
			}
		}
	}
	return nil
}

func (s *Server) fetchSource(b *cloudbuild.Build) (Source, error) {
	from := b.Source.StorageSource
	stored, ok := s.work.objects[from.Bucket+"/"+from.Object]
	switch {
	case s.work.workshops[path.Base(b.ServiceAccount)].bucket != from.Bucket:
		return nil, status.Errorf(codes.PermissionDenied, "could not resolve source: %s does not have storage.objects.get access", b.ServiceAccount)
	case !ok || cmp.Or(from.Generation, stored.generation) != stored.generation:
		return nil, invalid("could not resolve source: no such object: %s/%s", from.Bucket, from.Object)
	}
	source, err := unpack(stored.content)
	if err != nil {
		return nil, invalid("could not unpack source: %v", err)
	}
	return source, nil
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

func (s *Server) buildOf(r request) (*build, error) {
	if i := slices.IndexFunc(s.work.builds, func(b *build) bool { return b.ID == r.id && b.region == r.region }); i >= 0 {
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
	if b.state.Status != "WORKING" {
		return nil, status.Error(codes.FailedPrecondition, "The build has already finished.")
	}
	b.state.Status = "CANCELLED"
	b.stop()
	return b.state, nil
}

// listBuilds gives the newest first. Of a filter it honours every tag, and any
// one of the statuses.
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
		if b.region != r.region || untagged || terms["status"] != nil && !slices.Contains(terms["status"], b.state.Status) {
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
