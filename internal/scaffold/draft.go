package scaffold

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

func draft(services []*service, notes []Note, r Request) (*Draft, error) {
	all := newMapping()
	for _, s := range services {
		s.rename(r.Name)
		if all.has(s.name) {
			return nil, fmt.Errorf("two services are called %s in the config; convert one at a time, choosing it with --name and its name in the source", s.name)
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
			s.order(m)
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
		repository := repositoryOf(s.main.image)
		if image = repository + ":${sha}"; validImage(scalar(image)) && !strings.Contains(repository, "$") {
			m.add("image", scalar(image))
			s.check("image", "CI must push "+image+" for each pull request's head commit, and the policy's registries must allow it")
			return m, nil
		}
		s.dropped("image", "it is missing or a placeholder, so Previewbot builds the image; or name one with --image")
	}
	m.add("build", newMapping().Node)
	return m, nil
}

func validImage(image *yaml.Node) bool {
	m := newMapping()
	m.add("image", image)
	_, _, err := parse(only("web", m))
	return err == nil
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
