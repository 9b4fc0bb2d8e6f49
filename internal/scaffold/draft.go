package scaffold

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/config"
)

func draft(services []*service, notes []Note, r Request) (*Draft, error) {
	all := newMapping()
	for _, s := range services {
		s.rename(r.Name)
	}
	chooseContexts(services)
	for _, s := range services {
		if all.has(s.name) {
			return nil, fmt.Errorf("two services are called %s in the config; "+
				"convert one at a time, choosing it with --name and its name in the source", s.name)
		}
		m, err := s.imageSettings(r.Image)
		if err != nil {
			return nil, err
		}
		m.Content = append(m.Content, s.settings().Content...)
		if err := s.prune(m); err != nil {
			return nil, err
		}
		if s.converted {
			s.addDependencies(m)
			s.addAdvice(m)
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
		return nil, invalidDraftError(err)
	}
	return &Draft{Text: text, Notes: notes}, nil
}

func validImage(image *yaml.Node) bool {
	m := newMapping()
	m.add("image", image)
	_, _, err := parse(singleService("web", m))
	return err == nil
}

func singleService(name string, service mapping) mapping {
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

// invalidDraftError describes why config.Parse refused a draft. It leaves out the position, because
// the draft was never written to a file.
func invalidDraftError(err error) error {
	var problems config.Problems
	if errors.As(err, &problems) {
		return errors.New("the config would not be valid: " + printable(problems[0].Cause))
	}
	return err
}
