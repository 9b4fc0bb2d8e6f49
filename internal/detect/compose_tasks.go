package detect

import (
	"slices"
	"strings"
)

// convertTasks turns each one-off service into a hook. A hook has its service's image and reaches no
// sidecar, so where that is not enough the task runs before the server, in the server's container.
func (r *composeReader) convertTasks() {
	tasks := r.withRole(roleTask)
	// Seeds come last, so that they run after migrations.
	isSeed := func(u *composeUnit) bool { return strings.Contains(strings.ToLower(u.Name), "seed") }
	tasks = append(slices.DeleteFunc(slices.Clone(tasks), isSeed),
		slices.DeleteFunc(tasks, func(u *composeUnit) bool { return !isSeed(u) })...)
	before := map[*composeUnit][]*composeUnit{}
	for _, task := range tasks {
		owner, name := r.ownerOf(task), "migrate"
		if isSeed(task) {
			name = "seed"
		}
		switch {
		case owner == nil || len(task.out.Command)+len(task.out.Args) == 0:
			r.note(Needed, "%s runs once, and is left out. A hook runs a command in a service's image.", task.Name)
		case owner.front != owner || r.hasSidecarDatabase(owner):
			before[owner] = append(before[owner], task)
		case r.proposal.Config.Hooks[name] != nil:
			r.note(Needed, "%s is left out, because there is one %s hook. Add its command there.", task.Name, name)
		default:
			r.addHook(name, task, owner)
		}
	}
	for _, owner := range r.withRole(roleWeb) {
		r.runBeforeServer(owner, before[owner])
	}
	if len(tasks) == 0 && len(r.proposal.Config.Databases) > 0 {
		r.note(Alternative, "A database begins empty. If the application does not migrate it at start, add a migrate hook.")
	}
}

func (r *composeReader) addHook(name string, task, owner *composeUnit) {
	config := &r.proposal.Config
	hook := &Hook{Process: task.processUnder(owner)}
	if config.Primary != "" {
		hook.Service = owner.key
	}
	if config.Hooks == nil {
		config.Hooks = map[string]*Hook{}
	}
	config.Hooks[name] = hook
	r.note(Found, "%s is the %s hook.", task.Name, name)
}

func (r *composeReader) hasSidecarDatabase(front *composeUnit) bool {
	return len(r.proposal.Config.Databases) == 0 && slices.ContainsFunc(r.withRole(roleStore), func(u *composeUnit) bool {
		return u.store != redisStore && r.runsIn(u, front)
	})
}

func (r *composeReader) runBeforeServer(owner *composeUnit, tasks []*composeUnit) {
	var lines []string
	for _, task := range tasks {
		if owner.image == nil || owner.startLine() == "" {
			r.note(Needed, "%s is left out, because a hook cannot run it here. Run it when %s starts.", task.Name, owner.Name)
			continue
		}
		lines = append(lines, task.startLine())
		for name, value := range task.out.Env {
			if !owner.out.has(name) {
				owner.out.set(name, variable{value: value})
			}
		}
		for name, secret := range task.out.Secrets {
			if !owner.out.has(name) {
				owner.out.set(name, variable{secret: &secret})
			}
		}
		r.note(Found, "%s runs each time %s starts, because a hook cannot reach a sidecar.", task.Name, owner.Name)
	}
	if len(lines) > 0 {
		owner.out.Command = Command{strings.Join(append(lines, "exec "+owner.startLine()), " && ")}
		owner.out.Args = nil
	}
}

// startLine returns all that a built container runs, as a shell line in the config's syntax.
func (u *composeUnit) startLine() string {
	switch {
	case len(u.out.Command) == 1:
		return strings.TrimSpace(u.out.Command[0] + " " + shellLine(u.out.Args))
	case len(u.out.Command) > 1:
		return shellLine(slices.Concat(u.out.Command, u.out.Args))
	case len(u.out.Args) > 0:
		return shellLine(slices.Concat(literalWords(u.image.entrypoint), u.out.Args))
	case hasCredential(u.image.command()):
		return ""
	}
	return literal(shellLine(slices.Concat(u.image.entrypoint, u.image.cmd)))
}
