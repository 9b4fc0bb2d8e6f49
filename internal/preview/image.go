package preview

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/schedule"
	"github.com/previewbot/previewbot/internal/spec"
)

// nextImage starts the look-up for a new attempt. After a push, a tag that
// names no commit may still hold the last commit's image, so that digest is
// remembered.
func (p *pass) nextImage(last ledger.Image, reference string, moving bool) ledger.Image {
	image := ledger.Image{Reference: reference, Commit: p.rec.Pull.Head, Since: p.Now()}
	if moving && last.Reference == image.Reference && last.Commit != image.Commit && p.rec.Attempt.RequestID == "" {
		image.Previous, image.Contested = last.Digest, last.Digest == "" || p.mayChange(last)
		if last.Digest == "" {
			image.Previous = last.Previous
		}
	}
	return image
}

// provideImages finds or builds each of a service's images, once for each
// attempt. It returns the spec by digest, or nil while the service is waiting,
// building or failed.
func (p *pass) provideImages(ctx context.Context, service *ledger.Service, planned config.Planned, live *spec.Live) (*spec.Service, error) {
	if service.Image.Reference != planned.Spec.Image {
		service.Image, service.Failure = p.nextImage(service.Image, planned.Spec.Image, planned.MovingTag), nil
	}
	sidecars := make([]ledger.Image, len(planned.Spec.Sidecars))
	for i, sidecar := range planned.Spec.Sidecars {
		if sidecars[i] = p.nextImage(ledger.Image{}, sidecar.Image, false); i < len(service.Sidecars) && service.Sidecars[i].Reference == sidecar.Image {
			sidecars[i] = service.Sidecars[i]
		}
	}
	service.Sidecars = sidecars
	err := p.recallImages(ctx, service, planned, live)
	if err != nil {
		return nil, err
	}
	if planned.Build != nil {
		err = p.build(ctx, service, *planned.Build)
	} else {
		service.Build, err = ledger.Build{}, p.lookUp(ctx, service, &service.Image)
	}
	for i := 0; i < len(sidecars) && err == nil && service.Image.Digest != ""; i++ {
		err = p.lookUp(ctx, service, &sidecars[i])
	}
	if err != nil || service.Awaited() != nil {
		return nil, err
	}
	built := service.State == ledger.Building || service.State == ledger.Queued
	if built || service.State == ledger.Waiting && !p.awaitsNewImage(service.Image) {
		service.State = ledger.Deploying
	}
	return pin(planned.Spec, service), nil
}

// pin returns the spec that runs a service's images, each by its digest.
func pin(s spec.Service, service *ledger.Service) *spec.Service {
	s.Image, s.Sidecars = spec.Pin(s.Image, service.Image.Digest), slices.Clone(s.Sidecars)
	if service.Build.Method == ledger.WithBuildpacks {
		s.Command, s.Args = spec.ThroughLauncher(s.Command, s.Args)
	}
	for i := range s.Sidecars {
		s.Sidecars[i].Image = spec.Pin(s.Sidecars[i].Image, service.Sidecars[i].Digest)
	}
	return &s
}

// lookUp asks a registry for an image's digest. It leaves the digest empty, and
// the service waiting or failed, when there is none.
func (p *pass) lookUp(ctx context.Context, service *ledger.Service, image *ledger.Image) error {
	for _, pinned := range p.rec.Controls.Pinned {
		if image.Digest == "" && pinned.Reference == image.Reference && pinned.Commit == p.rec.Pull.Head {
			image.Digest = pinned.Digest
		}
	}
	if image.Digest != "" && !p.mayChange(*image) || image.Digest == "" && service.Failure != nil {
		return nil
	}

	digest, err := p.Cloud.Registry.Digest(ctx, image.Reference)
	waited := p.Now().Sub(image.Since)
	switch {
	case err == nil:
		image.Digest = digest
		if p.rec.Pull.Fork {
			p.rec.Controls.Pinned = append(slices.Clone(p.rec.Controls.Pinned), *image)
		}
	case !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Refused):
		return err
	case image.Digest != "":
		// The tag is being replaced; what it held still does.
	case fault.Is(err, fault.Refused) || waited >= imageDeadline:
		p.fail(service, ledger.Failure{Cause: fault.Of(err).Cause, Message: fault.Of(err).Message})
		return nil
	default:
		service.State = ledger.Waiting
	}
	if image.Digest == "" || p.mayChange(*image) {
		p.deployIn(schedule.PollInterval(waited, 20*time.Second))
	}
	return nil
}

// recallImages takes over the digests with which this commit was deployed
// before the ledger was lost, so that a tag that has moved since redeploys
// nothing.
func (p *pass) recallImages(ctx context.Context, service *ledger.Service, planned config.Planned, live *spec.Live) error {
	attempt := p.rec.Attempt
	untouched := service.Image.Digest == "" && service.Build.Key == "" && attempt.Seq <= 1 && attempt.RequestID == ""
	if !untouched || live == nil || live.Stamp.Commit != attempt.Commit || len(live.Spec.Sidecars) != len(service.Sidecars) {
		return nil
	}
	recalled := *service
	recalled.Sidecars = slices.Clone(service.Sidecars)
	_, recalled.Image.Digest, _ = strings.Cut(live.Spec.Image, "@")
	for i := range recalled.Sidecars {
		_, recalled.Sidecars[i].Digest, _ = strings.Cut(live.Spec.Sidecars[i].Image, "@")
	}
	// The empty method is for a service that was deployed with no launcher.
	methods := []ledger.BuildMethod{""}
	if planned.Build != nil {
		found, err := p.GitHub.BuildContext(ctx, p.at, p.sourceRequest(*planned.Build))
		if fault.Ignore(err, fault.Refused) != nil {
			return p.fromGitHub(err)
		}
		if err == nil {
			methods = slices.Insert(methods, 0, methodOf(found))
		}
	}
	for _, recalled.Build.Method = range methods {
		if spec.Hash(*pin(planned.Spec, &recalled)) == live.Stamp.Hash {
			service.Image, service.Build.Method = recalled.Image, recalled.Build.Method
			copy(service.Sidecars, recalled.Sidecars)
			break
		}
	}
	return nil
}

// mayChange reports whether CI may still replace a moving tag's image. A fork's
// is never replaced: the next image could be of an unapproved commit.
func (p *pass) mayChange(image ledger.Image) bool {
	return (image.Unchanged() || image.Contested) && !p.rec.Pull.Fork && p.Now().Sub(image.Since) < imageDeadline
}

// awaitsNewImage reports whether the tag is known not to hold the head's yet.
func (p *pass) awaitsNewImage(image ledger.Image) bool {
	return image.Unchanged() && p.mayChange(image)
}
