package detect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// collectVariables gathers a service's variables. A sample file stands in for each env_file that is private.
func (r *composeReader) collectVariables(u *composeUnit) {
	u.variables, u.sampled = map[string]string{}, map[string]bool{}
	samples := r.samplesOf(u)
	for name, value := range samples.commented {
		if host := hostVariable.FindStringSubmatch(name); host != nil && r.storeNamedBy(name, value) {
			for other, value := range samples.commented {
				if relative(host[1], other) != "" {
					u.variables[other] = value
				}
			}
		}
		if r.storeNamedBy(name, value) {
			u.variables[name] = value
		}
	}
	maps.Copy(u.variables, samples.values)
	for name := range u.variables {
		u.sampled[name] = true
	}
	for name, value := range u.Environment {
		delete(u.sampled, name)
		if value != nil {
			u.variables[name] = *value
		} else {
			u.variables[name] = cmp.Or(r.loader.samples.values[name], unsetOpen+name+unsetClose)
		}
	}
	if storeOf(u) != nil {
		maps.DeleteFunc(u.variables, func(name, _ string) bool { return u.sampled[name] && !storeSetting.MatchString(name) })
	}
}

var storeSetting = regexp.MustCompile(
	`^(?:POSTGRES|MYSQL|MARIADB|MONGO_INITDB)_\w*(?:USER|USERNAME|PASSWORD|DB|DATABASE)$`)

func (r *composeReader) storeNamedBy(name, value string) bool {
	target := r.target(name, value)
	return target != nil && storeOf(target) != nil && (target.answersTo(value) || namesHost(value, target.Name))
}

// samplesOf returns the sample file that describes a service's variables, if any does.
func (r *composeReader) samplesOf(u *composeUnit) composeSamples {
	var dirs []string
	for _, file := range u.EnvFiles {
		if isInside(file.Path) && isSampleEnv(file.Path) {
			return parseComposeSamples(r.repo, file.Path)
		}
		dirs = append(dirs, path.Dir(file.Path))
	}
	if u.image != nil && !u.isProxy() {
		// An application may load .env itself, unless the Compose file lists all that it needs.
		mountsSource := slices.ContainsFunc(r.mountsOf(u), func(m composeMount) bool { return r.holdsProject(u, m.Source) })
		if len(u.Environment) == 0 || mountsSource {
			dirs = append(dirs, u.Build.Context)
		}
	}
	for _, dir := range dirs {
		samples := r.loader.samples
		if samples.path == "" || dir != path.Dir(samples.path) {
			samples = readComposeSamples(r.repo, dir, nil)
		}
		if samples.path != "" {
			return samples
		}
	}
	if len(u.EnvFiles) > 0 {
		r.note(Needed, "%s: %s is not read, and has no sample such as .env.example. Add the variables that it sets.",
			u.Name, u.EnvFiles[0].Path)
	}
	return composeSamples{}
}

// convertVariables decides each variable of an application's service.
func (r *composeReader) convertVariables(u *composeUnit) {
	var needed, optional, dropped []string
	for _, name := range slices.Sorted(maps.Keys(u.variables)) {
		value := u.variables[name]
		if newName, v, ok := r.connect(u, name); ok {
			u.out.set(newName, v)
			continue
		}
		if hasUnset(value) {
			value = ""
		}
		v := classifyVariable(name, value, false)
		switch target := r.target(name, value); {
		case name == "PORT" && u.front != u && u.role == roleWeb:
			u.out.set(name, variable{value: literal(value)})
		case ownHost.MatchString(name) && value == "*":
			u.out.set(name, variable{value: value})
		case v == variable{} && name != "PORT" && !u.sampled[name]:
			r.note(Dropped, "%s: the variable %s is not carried over.", u.Name, name)
		case isDevelopmentSetting(name, value):
			dropped = append(dropped, name)
		case v.needed && u.variables[name] == "":
			optional = append(optional, name)
		case v.needed, target != nil && target.role == roleLeftOut:
			needed = append(needed, name)
		default:
			u.out.set(name, v)
		}
	}
	if u.role != roleWeb && r.ownerOf(u) != nil {
		// The service's own notes name the variables that it shares with its workers and hooks.
		shared := func(name string) bool { _, ok := r.ownerOf(u).variables[name]; return ok }
		needed, optional = slices.DeleteFunc(needed, shared), slices.DeleteFunc(optional, shared)
		dropped = slices.DeleteFunc(dropped, shared)
	}
	r.noteNames(Needed, "%s needs a value in `env` or `secrets` for %s.", u, needed)
	r.noteNames(Dropped, "%s: variables that are empty: %s.", u, optional)
	r.noteNames(Dropped, "%s: variables that turn on a development mode: %s.", u, dropped)
	for _, secret := range u.Secrets {
		r.note(Needed, "%s may read %s. If so, supply the file with `secret_files`%s.", u.Name,
			composePath("/run/secrets", cmp.Or(secret.Target, secret.Source)), r.sharedSecretHint(secret.Source))
	}
}

func (r *composeReader) sharedSecretHint(source string) string {
	for _, store := range r.withRole(roleStore) {
		for _, secret := range store.Secrets {
			if secret.Source == source {
				return ", holding " + throwawayPassword
			}
		}
	}
	return ""
}

func (r *composeReader) noteNames(kind NoteKind, format string, u *composeUnit, names []string) {
	if len(names) > 0 {
		r.note(kind, format, u.Name, strings.Join(names, ", "))
	}
}
