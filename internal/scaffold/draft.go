package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

func draft(services []*service, notes []Note, r Request) (*Draft, error) {
	all := newMapping()
	for _, s := range services {
		name := cmp.Or(r.Name, nameFrom(s.name), "web")
		if r.Name == "" && name != s.name {
			s.check("name", fmt.Sprintf("the source's name, %q, cannot name a service; choose another with --name", s.name))
		}
		s.name = name
		if all.has(s.name) {
			return nil, fmt.Errorf("two services are called %s; convert one at a time", s.name)
		}
		m, err := s.origin(r.Image)
		if err != nil {
			return nil, err
		}
		m.Content = append(m.Content, s.settings().Content...)
		if err := s.prune(m); err != nil {
			return nil, err
		}
		if s.converted {
			s.advise(m)
			s.checkLimits(m)
		}
		all.add(s.name, m.Node)
		for _, note := range s.notes {
			note.Service = s.name
			notes = append(notes, note)
		}
	}
	text, _, err := parse(all)
	if err != nil {
		return nil, refusal(err)
	}
	return &Draft{Text: text, Notes: notes}, nil
}

// origin returns a service that says only where its image comes from.
func (s *service) origin(image string) (mapping, error) {
	m := newMapping()
	if image != "" {
		if strings.HasSuffix(image, ":") {
			return m, errors.New("--image ends in a colon; put it in single quotes, so that the shell leaves ${sha} alone")
		}
		if !strings.Contains(image, "${") {
			s.check("image", "it has no variable, so every pull request gets the same one; end it in :${sha} if CI pushes one for each commit")
		}
		m.add("image", scalar(image))
		return m, nil
	}
	if s.converted {
		image = repositoryOf(s.image) + ":${sha}"
		m.add("image", scalar(image))
		if _, _, err := parse(only("web", m)); err == nil && !strings.Contains(repositoryOf(s.image), "$") {
			s.check("image", "CI must push "+image+" for each pull request's head commit")
			return m, nil
		}
		m.remove("image")
		s.dropped("image", "it is missing or a placeholder, so Previewbot builds the image; or name one with --image")
	}
	m.add("build", newMapping().Node)
	return m, nil
}

// prune removes each setting that config.Parse refuses, with the cause as a note.
func (s *service) prune(m mapping) error {
	for {
		text, _, err := parse(only(s.name, m))
		var problems config.Problems
		if !errors.As(err, &problems) {
			return err
		}
		// Only loaded nodes know their lines.
		var doc yaml.Node
		if err := yaml.Load(text, &doc); err != nil {
			return err
		}
		written := mapping{doc.Content[0].Content[1].Content[1]}
		progress := false
		for _, problem := range problems[:min(len(problems), config.MaxProblems)] {
			key, value := written.entryAt(problem.Line)
			path := []string{key}
			switch key {
			case "", "image", "build":
				return refusal(config.Problems{problem})
			case "env", "secrets":
				name, _ := value.entryAt(problem.Line)
				path = append(path, name)
			}
			if m.remove(path...) {
				progress = true
				s.dropped(strings.Join(path, "."), problem.Cause)
			}
		}
		if !progress {
			return refusal(err)
		}
	}
}

// checkLimits notes what a policy with no rule for the repository would refuse.
func (s *service) checkLimits(m mapping) {
	for _, keys := range [][]string{{"cpu", "memory"}, {"max_instances"}} {
		sized := newMapping()
		sized.add("image", scalar("nginx"))
		for _, key := range keys {
			if i := m.index(key); i >= 0 {
				sized.add(key, m.Content[i+1])
			}
		}
		_, file, err := parse(only(s.name, sized))
		if err != nil {
			continue
		}
		var problems config.Problems
		if _, err := file.Render(config.Target{}); errors.As(err, &problems) {
			for _, problem := range problems {
				s.check(strings.Join(keys, " and "), "by default, "+problem.Cause)
			}
		}
	}
}

func only(name string, service mapping) mapping {
	services := newMapping()
	services.add(name, service.Node)
	return services
}

// parse writes a config with these services, and reads it as the bot would.
func parse(services mapping) ([]byte, *config.File, error) {
	root := newMapping()
	root.add("services", services.Node)
	text, err := yaml.Dump(root.Node, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err != nil {
		return nil, nil, err
	}
	file, err := config.Parse("preview.yaml", text)
	return text, file, err
}

// refusal leaves out positions, which are in a file that was never written.
func refusal(err error) error {
	var problems config.Problems
	if errors.As(err, &problems) {
		return errors.New("the config would not be valid: " + printable(problems[0].Cause))
	}
	return err
}
