package detect

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// completeCompose adds what the project's own files know to the service that a Compose file builds.
func (a *application) completeCompose(proposal *Proposal) {
	a.Proposal = *proposal
	var built []*Container
	for _, name := range slices.Sorted(maps.Keys(a.Config.Services)) {
		service := a.Config.Services[name]
		built = append(built, &service.Container)
		for _, name := range slices.Sorted(maps.Keys(service.Sidecars)) {
			built = append(built, service.Sidecars[name])
		}
	}
	for _, container := range built {
		if container.Build != nil {
			a.completeContainer(container)
		}
	}
}

// completeContainer adds the keys, addresses and notes that a Compose file leaves to other files.
func (a *application) completeContainer(container *Container) {
	context := path.Join(".", container.Build.Context)
	name := path.Join(context, cmp.Or(container.Build.Dockerfile, "Dockerfile"))
	a.image, _ = readDockerfile(a.repo, name, container.Build.Target) // The Compose reader reports a fault.
	a.known, a.project = nil, &facts{dir: context}
	for _, dir := range []string{context, path.Dir(name)} {
		if servable, _ := readProjects(a.repo, dir); len(servable) > 0 && servable[0].static == nil {
			a.project = servable[0]
		}
	}
	if a.project.kind == "" {
		return
	}
	a.note(Found, a.project.source, "%s", a.project.kind)
	if a.project.locatesDatabase { // The Compose file has located the database in its own way.
		a.project.samples, a.project.notes = nil, nil
	}
	sampleFile := readEnvSample(a.repo, a.project.dir)
	if sampleFile != nil { // The Compose reader has dealt with each variable that its notes name.
		var named []string
		for _, note := range a.Notes {
			named = append(named, strings.FieldsFunc(note.Text, func(r rune) bool { return strings.ContainsRune(" ,.", r) })...)
		}
		sampleFile.samples = slices.DeleteFunc(sampleFile.samples, func(s sample) bool {
			return slices.Contains(named, s.name)
		})
	}
	a.learn(sampleFile, a.project)
	e := environment{application: a, process: &container.Process, onlyEssential: true}
	e.addAll()
	if a.project.prelude != "" {
		a.note(Needed, name, "`%s` at the start of the image's command", a.project.prelude)
	}
}
