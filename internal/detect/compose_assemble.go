package detect

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The limits of a config, and the CPUs that the default policy allows one instance.
const (
	maxConfigServices = 10
	maxSidecars       = 9
	defaultPolicyCPUs = 2
)

// assemble writes the converted units into the config.
func (r *composeReader) assemble() {
	config, fronts := &r.proposal.Config, r.fronts()
	config.Services = map[string]*Service{}
	if len(fronts) > 1 {
		config.Primary = fronts[0].key
		r.note(Alternative, "The link opens %s. Set `primary` to open another service.", fronts[0].key)
	}
	r.convertTasks()
	for i, front := range fronts {
		if i >= maxConfigServices {
			r.leaveOut(front, "a preview has at most 10 services")
			continue
		}
		service := &Service{Container: front.out}
		config.Services[front.key] = service
		r.note(Found, "%s is the service %s.", front.Name, front.key)
		for _, u := range r.withRole(roleWeb, roleWorker, roleStore) {
			if u != front && r.runsIn(u, front) {
				r.addToInstance(service, front, u)
			}
		}
		r.fitPolicy(service, front)
	}
}

// runsIn reports whether u belongs in the instance of front. A store goes to each instance that uses it.
func (r *composeReader) runsIn(u, front *composeUnit) bool {
	if u.role != roleStore {
		return u.front == front
	}
	var users []*composeUnit
	for _, user := range r.withRole(roleWeb, roleWorker, roleTask) {
		if r.uses(user, u) && !slices.Contains(users, user.front) {
			users = append(users, user.front)
		}
	}
	if len(users) > 1 {
		r.note(Needed, "Each service that uses %s gets a copy of its own, and the copies share no data.", u.Name)
	}
	return slices.Contains(users, front) || len(users) == 0 && front == r.fronts()[0]
}

func (r *composeReader) addToInstance(service *Service, front, u *composeUnit) {
	if len(service.Sidecars)+len(service.Workers) == maxSidecars {
		r.note(Dropped, "%s is left out: a service has at most 9 sidecars and workers.", u.Name)
		return
	}
	if u.role == roleWorker && r.ownerOf(u) == front && len(u.out.Command)+len(u.out.Args) > 0 {
		if service.Workers == nil {
			service.Workers = map[string]*Process{}
		}
		worker := withoutShared(u.out.Process, front.out.Process)
		service.Workers[u.key] = &worker
		r.note(Found, "%s is a worker of %s.", u.Name, front.key)
		return
	}
	sidecar := u.out
	if u.role == roleStore {
		service.MaxInstances = 1
		r.note(Found, "%s is a sidecar of %s. Its data is lost when the preview scales to zero.", u.Name, front.key)
	} else {
		sidecar.DependsOn = r.storesOf(front)
		r.note(Found, "%s is a sidecar of %s.", u.Name, front.key)
	}
	if u.role == roleWorker {
		r.note(Needed, "%s has CPU only during requests, unless %s has `cpu_idle: false` or a worker.", u.Name, front.key)
	}
	if service.Sidecars == nil {
		service.Sidecars = map[string]*Container{}
	}
	service.Sidecars[u.key] = &sidecar
	r.noteHostName(u, front)
}

// storesOf returns the stores in the instance of front.
func (r *composeReader) storesOf(front *composeUnit) (keys []string) {
	for _, store := range r.withRole(roleStore) {
		if r.runsIn(store, front) {
			keys = append(keys, store.key)
		}
	}
	return keys
}

// noteHostName says where a sidecar is still reached by its Compose name.
func (r *composeReader) noteHostName(u, front *composeUnit) {
	for _, caller := range r.withRole(roleWeb, roleWorker) {
		_, depends := caller.DependsOn[u.Name]
		if caller.front == front && (caller.bakes(u) || depends && !caller.isProxy() && !r.calls(caller, u)) {
			r.note(Needed, "No variable tells %s where %s is. If the name %s does not resolve, use 127.0.0.1.",
				caller.Name, u.Name, u.Name)
		}
	}
}

// withoutShared returns a worker or a hook without the variables that it inherits from its service.
func withoutShared(own, service Process) Process {
	own.Env, own.Secrets = maps.Clone(own.Env), maps.Clone(own.Secrets)
	maps.DeleteFunc(own.Env, func(name, value string) bool { return service.Env[name] == value })
	maps.DeleteFunc(own.Secrets, func(name string, secret Secret) bool { return service.Secrets[name] == secret })
	return own
}

// fitPolicy lowers the CPU of small sidecars until the instance fits the default policy, or says that it cannot.
func (r *composeReader) fitPolicy(service *Service, front *composeUnit) {
	total := 1 + 0.5*float64(len(service.Workers))
	for _, sidecar := range service.Sidecars {
		cpu, _ := strconv.ParseFloat(cmp.Or(sidecar.CPU, "0.5"), 64)
		total += cpu
	}
	for _, key := range slices.Sorted(maps.Keys(service.Sidecars)) {
		sidecar := service.Sidecars[key]
		if total > defaultPolicyCPUs && sidecar.CPU == "" && !strings.HasSuffix(sidecar.Memory, "Gi") {
			sidecar.CPU, total = "0.25", total-0.25
		}
	}
	if total > defaultPolicyCPUs {
		r.note(Needed, "%s takes %g CPUs with its sidecars and workers. The default policy allows 2.", front.key, total)
	}
}
