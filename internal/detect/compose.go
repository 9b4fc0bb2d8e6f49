package detect

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// ComposeOptions are the choices that a Compose file leaves open.
type ComposeOptions struct {
	// PostgresSidecar runs PostgreSQL as a throwaway sidecar, in place of an entry of `databases`.
	PostgresSidecar bool
}

// composeRole is what a Compose service becomes.
type composeRole int

const (
	roleLeftOut composeRole = iota
	// roleWeb listens on a port. It becomes a service, or a sidecar of the service in front of it.
	roleWeb
	// roleWorker runs without a port, and roleTask runs once.
	roleWorker
	roleTask
	// roleStore is a database, cache or queue that becomes a sidecar.
	roleStore
	// roleDatabase is a PostgreSQL that becomes an entry of `databases`.
	roleDatabase
)

// composeUnit is one Compose service on its way into the config.
type composeUnit struct {
	types.ServiceConfig
	// key is the name in the config.
	key  string
	role composeRole
	// image describes the stage that is built. It is nil for a ready-made image.
	image *dockerfile
	store *composeStore
	// development is true if the service only works with the source mounted.
	development bool
	// variables has the service's `environment`, and sampled the names that come from a sample file.
	variables map[string]string
	sampled   map[string]bool
	// baked is the text of the service's config files and start scripts, where a host cannot be rewritten.
	baked      string
	bakedHosts []string
	// called has the services that the variables locate, calledPorts the port of each host that is named,
	// and prefixes the store of each prefix such as DB_. Each is filled on first use.
	called      map[*composeUnit]bool
	calledPorts map[string]int
	prefixes    map[string]*composeUnit
	// front is the unit whose instance this one runs in. For a service it is the unit itself.
	front *composeUnit
	out   Container
}

// composeReader turns one Compose project into a proposal.
type composeReader struct {
	repo    *repository
	options ComposeOptions
	files   []string
	project *types.Project
	loader  *composeLoader
	// units are in the order of their names.
	units    []*composeUnit
	proposal Proposal
}

// readCompose proposes a config for the Compose file at name, a path from the repository's root.
func readCompose(repo *repository, name string, options ComposeOptions) (*Proposal, error) {
	r, err := newComposeReader(repo, name, options)
	if err != nil {
		return nil, err
	}
	r.group()
	if len(r.fronts()) == 0 {
		return nil, fmt.Errorf("%s has no service that can be deployed and serves HTTP", name)
	}
	r.chooseDatabases()
	for _, u := range r.units {
		if u.role == roleStore {
			r.convertStore(u)
		} else if u.isApplication() {
			r.convertVariables(u)
			r.convertProbe(u)
		}
	}
	r.assemble()
	r.reportLeftOut()
	return &r.proposal, nil
}

// newComposeReader loads a project, and gives each service a role.
func newComposeReader(repo *repository, name string, options ComposeOptions) (*composeReader, error) {
	name = path.Clean(name)
	r := &composeReader{repo: repo, options: options, files: composeLayers(repo, name)}
	// A file that does not decode is reported by the loader.
	raw, _ := (&composeLoader{}).decode([]byte(repo.text(r.files[0])))
	hosts := slices.Sorted(maps.Keys(mappingAt(raw, "services")))
	hosts = hosts[:min(len(hosts), maxComposeServices)]
	samples := readComposeSamples(repo, path.Dir(name), hosts)
	if samples.path == "" {
		samples = readComposeSamples(repo, ".", hosts)
	}
	r.loader = &composeLoader{repo: repo, samples: samples, ignored: map[string][]string{}}
	var err error
	if r.project, err = r.loader.project(r.files); err != nil {
		return nil, err
	}
	for _, overlay := range r.files[1:] {
		r.note(Found, "%s is laid over this file.", overlay)
	}
	for _, name := range slices.Sorted(maps.Keys(r.project.Services)) {
		u := &composeUnit{ServiceConfig: r.project.Services[name], key: r.freeKey(name)}
		if u.Image == "" && u.Build == nil {
			return nil, fmt.Errorf("%s: service %q has neither image nor build", r.files[0], name)
		}
		r.units = append(r.units, u)
	}
	r.assignRoles()
	return r, nil
}

// freeKey returns a name that the config accepts, and that no unit has yet.
func (r *composeReader) freeKey(name string) string {
	base := strings.Join(wordsOf(name), "-")
	if base == "" || base[0] < 'a' || base == "main" {
		base = "app-" + base
	}
	base = strings.TrimRight(base[:min(len(base), 40)], "-")
	key := base
	for n := 2; slices.ContainsFunc(r.units, func(u *composeUnit) bool { return u.key == key }); n++ {
		key = fmt.Sprintf("%s-%d", base, n)
	}
	return key
}

func (r *composeReader) note(kind NoteKind, format string, args ...any) {
	text := unsetMark.ReplaceAllString(fmt.Sprintf(format, args...), "$${$1}")
	if note := (Note{Kind: kind, Source: r.files[0], Text: text}); !slices.Contains(r.proposal.Notes, note) {
		r.proposal.Notes = append(r.proposal.Notes, note)
	}
}

// leaveOut removes a service from the preview. reason completes "NAME is left out: ".
func (r *composeReader) leaveOut(u *composeUnit, reason string) {
	u.role = roleLeftOut
	r.note(Dropped, "%s is left out: %s.", u.Name, reason)
}

func (r *composeReader) withRole(roles ...composeRole) []*composeUnit {
	return slices.DeleteFunc(slices.Clone(r.units), func(u *composeUnit) bool { return !slices.Contains(roles, u.role) })
}

func (u *composeUnit) isApplication() bool {
	return u.role == roleWeb || u.role == roleWorker || u.role == roleTask
}

// reportLeftOut lists the keys of the remaining services that have no counterpart.
func (r *composeReader) reportLeftOut() {
	for _, u := range r.withRole(roleWeb, roleWorker, roleTask, roleStore) {
		if keys := slices.Compact(slices.Sorted(slices.Values(r.loader.ignored[u.Name]))); len(keys) > 0 {
			r.note(Dropped, "%s: not carried over: %s.", u.Name, strings.Join(keys, ", "))
		}
	}
}
