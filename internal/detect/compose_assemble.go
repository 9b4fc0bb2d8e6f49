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
		for _, u := range slices.Concat(r.withRole(roleStore), r.withRole(roleWeb, roleWorker)) {
			if u != front && r.runsIn(u, front) {
				r.addToInstance(service, front, u)
			} else if u.role == roleWeb && u.front != front && front.bakes(u) {
				r.note(Needed, "A command or a file of %s names %s, which is in another service. Use its URL there.",
					front.Name, u.Name)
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
		worker := u.processUnder(front)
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
		service.CPUIdle = new(false)
	}
	for _, key := range slices.Sorted(maps.Keys(service.Sidecars)) {
		if sidecar.Port != 0 && sidecar.Port == service.Sidecars[key].Port {
			r.note(Needed, "%s and %s share an instance, and both use port %d. Give one another port.", key, u.key,
				sidecar.Port)
		}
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

// noteHostName says where a sidecar is still reached by its Compose name, and with a password in the code.
func (r *composeReader) noteHostName(u, front *composeUnit) {
	callers := slices.DeleteFunc(r.withRole(roleWeb, roleWorker), func(c *composeUnit) bool { return c.front != front })
	isBaked := slices.ContainsFunc(callers, func(caller *composeUnit) bool { return caller.bakes(u) })
	isCalled := slices.ContainsFunc(callers, func(caller *composeUnit) bool { return r.calls(caller, u) })
	switch {
	case u.role == roleWorker, isCalled && !isBaked:
	case u.key != u.Name:
		r.note(Needed, "A file or the code may name the host %s, which a sidecar cannot be called. Use 127.0.0.1 there.",
			u.Name)
	default:
		r.note(Needed, "A file or the code may name the host %s. If Cloud Run does not resolve it, use 127.0.0.1 there.",
			u.Name)
	}
	if !isCalled && u.role == roleStore && u.store != postgresStore && u.hasPassword() {
		r.note(Needed, "The application must log in to %s with the password %s.", u.Name, throwawayPassword)
	}
}

// processUnder returns a worker or a hook, without the variables that it inherits from its service.
func (u *composeUnit) processUnder(owner *composeUnit) Process {
	own, service := u.out.Process, owner.out.Process
	if len(own.Command) == 0 && len(service.Command) > 0 {
		// With only args, it would inherit the service's command in place of the image's entrypoint.
		entrypoint := literalWords(cmp.Or(u.image, &dockerfile{}).entrypoint)
		own.Command, own.Args = slices.Concat(entrypoint, own.Args), nil
	}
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
