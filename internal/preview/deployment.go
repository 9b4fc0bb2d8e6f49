package preview

import (
	"context"
	"slices"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
)

// publishDeployments keeps one GitHub deployment live: that of the last commit
// that was ready. It is made only then, so a workflow on deployment_status can
// use its link at once. A fork gets none, because that event runs workflows
// with the repository's secrets.
func (p *pass) publishDeployments(ctx context.Context, audit bool) error {
	rec := &p.rec
	if !rec.HasReported || rec.Pull.Fork && len(rec.Published.Deployments) == 0 {
		return nil
	}
	if audit {
		if err := p.auditDeployments(ctx); err != nil {
			return err
		}
	}
	var live int64
	switch {
	case rec.State == ledger.Ready && !rec.Pull.Fork:
		var err error
		if live, err = p.announceDeployment(ctx, rec.MainLink()); err != nil {
			return err
		}
	case !rec.Verdict.Reason.Removes():
		// The last good commit still serves.
		for _, deployment := range rec.Published.Deployments {
			if deployment.URL != "" {
				live = max(live, deployment.ID)
			}
		}
	}
	for _, deployment := range slices.Clone(rec.Published.Deployments) {
		if deployment.ID == live {
			continue
		}
		// GitHub does not do this by itself for a transient environment.
		err := p.publish(ctx, func() error { return p.GitHub.SetDeployment(ctx, p.at, deployment.ID, "") })
		if err := fault.Ignore(err, fault.NotFound); err != nil {
			return err
		}
		rec.Published.Deployments = slices.DeleteFunc(rec.Published.Deployments, func(d ledger.Deployment) bool { return d.ID == deployment.ID })
	}
	return nil
}

// announceDeployment returns the id of the attempt's deployment, once it is live.
func (p *pass) announceDeployment(ctx context.Context, url string) (int64, error) {
	published, attempt := &p.rec.Published, p.rec.Attempt
	i := slices.IndexFunc(published.Deployments, func(d ledger.Deployment) bool { return d.Commit == attempt.Commit && d.Attempt == attempt.Seq })
	if i < 0 {
		i = len(published.Deployments)
		err := p.publish(ctx, func() error {
			id, err := p.GitHub.CreateDeployment(ctx, p.at, attempt.Commit)
			if err == nil {
				published.Deployments = append(published.Deployments, ledger.Deployment{ID: id, Commit: attempt.Commit, Attempt: attempt.Seq})
			}
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	deployment := &published.Deployments[i]
	if deployment.URL == url {
		return deployment.ID, nil
	}
	return deployment.ID, p.publish(ctx, func() error {
		err := p.GitHub.SetDeployment(ctx, p.at, deployment.ID, url)
		if err == nil {
			deployment.URL = url
		}
		return err
	})
}

// auditDeployments replaces what is believed to be live with what is.
func (p *pass) auditDeployments(ctx context.Context) error {
	found, err := p.GitHub.Deployments(ctx, p.at)
	if err != nil {
		return err
	}
	known := p.rec.Published.Deployments
	for i := range found {
		found[i].Attempt = p.rec.Attempt.Seq
		if j := slices.IndexFunc(known, func(d ledger.Deployment) bool { return d.ID == found[i].ID }); j >= 0 {
			found[i].Attempt = known[j].Attempt
		}
	}
	p.rec.Published.Deployments = found
	return nil
}
