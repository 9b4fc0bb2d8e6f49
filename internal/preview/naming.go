package preview

import (
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

func (m *Manager) subject(rec *ledger.Record, service string) Subject {
	return Subject{Marks: m.owner(rec.Key).Mark(service), Repository: rec.Pull.Repository}
}

func (m *Manager) url(rec *ledger.Record, service, name string) string {
	return m.URL(m.subject(rec, service), name)
}

func (m *Manager) serviceRef(name string) spec.Ref {
	return spec.Ref{Project: m.Place.Project, Region: m.Place.Region, Name: name}
}

// currentName returns the name that a service has, or the first that it would
// try. A name that was chosen stays, unless the operator has moved previews to
// another project or region.
func (m *Manager) currentName(rec *ledger.Record, service string) spec.Ref {
	known := rec.Service(service)
	if known != nil && known.Ref != m.serviceRef(known.Ref.Name) {
		known = nil
	}
	if known != nil && rec.Resource(serviceResource(known.Ref, service)) != nil {
		return known.Ref
	}
	// One that the sweep found comes before one that is only intended.
	for _, r := range rec.Resources {
		if r.Kind == ledger.KindService && r.Role == service && r.Ref == m.serviceRef(r.Name) {
			return r.Ref
		}
	}
	if known != nil {
		return known.Ref
	}
	for _, name := range rec.Names {
		if name.Role == service && name.Ref == m.serviceRef(name.Ref.Name) {
			return name.Ref
		}
	}
	name, _ := m.Name(m.subject(rec, service), 0)
	return m.serviceRef(name)
}
