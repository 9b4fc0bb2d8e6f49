package preview

import (
	"context"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/ledger"
)

// selectServices returns the services that the pull request's files call for,
// or none if it touches no service's paths. The choice is recorded, so that it
// is made once for a commit.
func (p *pass) selectServices(ctx context.Context, next *ledger.Record, file *config.File) ([]string, error) {
	pull, known := next.Pull, next.Selection
	// A fork's config can change while its head does not.
	if known.Head == pull.Head && known.Base == pull.Base && !pull.Fork {
		return known.Services, nil
	}
	changed, complete, err := p.GitHub.ChangedFiles(ctx, p.at)
	if err != nil {
		return nil, err
	}
	var selected []string
	if complete {
		selected = file.Select(changed)
	} else {
		for _, service := range file.Services {
			selected = append(selected, service.Name)
		}
	}
	next.Selection = ledger.Selection{Head: pull.Head, Base: pull.Base, Services: selected}
	return selected, nil
}
