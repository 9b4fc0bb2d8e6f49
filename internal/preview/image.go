package preview

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/previewbot/previewbot/internal/config"
	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/spec"
)

// nextImage starts the look-up for a new attempt. After a push, a tag that
// names no commit may still hold the last commit's image, so that digest is
// remembered.
func (p *pass) nextImage(last ledger.Image, planned config.Planned) ledger.Image {
	image := ledger.Image{Reference: planned.Spec.Image, Commit: p.rec.Pull.Head, Since: p.Now()}
	if planned.MovingTag && last.Reference == image.Reference && last.Commit != image.Commit && p.rec.Attempt.Token == "" {
		image.Previous = last.Digest
		if last.Digest == "" {
			image.Previous = last.Previous
		}
	}
	return image
}

// resolveImage finds the digest to deploy, once for each attempt. It leaves the
// digest empty, and the service waiting or failed, when there is none.
func (p *pass) resolveImage(ctx context.Context, service *ledger.Service, planned config.Planned, live *spec.Live) error {
	image := &service.Image
	if image.Reference != planned.Spec.Image {
		*image, service.Failure = p.nextImage(*image, planned), nil
	}
	if image.Digest == "" {
		image.Digest = p.knownDigest(planned, live)
	}
	if image.Digest != "" && !p.awaitsNewImage(*image) || image.Digest == "" && service.Failure != nil {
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
	if image.Digest == "" || p.awaitsNewImage(*image) {
		p.deployIn(pollInterval(waited, 20*time.Second))
	}
	return nil
}

// knownDigest returns a digest that must not be looked up again: one pinned to
// a fork's approval, or the one with which this commit was deployed before the
// ledger was lost.
func (p *pass) knownDigest(planned config.Planned, live *spec.Live) string {
	for _, pinned := range p.rec.Controls.Pinned {
		if pinned.Reference == planned.Spec.Image && pinned.Commit == p.rec.Pull.Head {
			return pinned.Digest
		}
	}
	if attempt := p.rec.Attempt; live == nil || attempt.Seq > 1 || attempt.Token != "" || live.Stamp.Commit != attempt.Commit {
		return ""
	}
	_, digest, _ := strings.Cut(live.Spec.Image, "@")
	planned.Spec.Image = spec.Pin(planned.Spec.Image, digest)
	if spec.Hash(planned.Spec) != live.Stamp.Hash {
		return ""
	}
	return digest
}

// awaitsNewImage reports whether CI may still replace an unchanged image. A
// fork's is never replaced: the next image could be of an unapproved commit.
func (p *pass) awaitsNewImage(image ledger.Image) bool {
	return image.Unchanged() && !p.rec.Pull.Fork && p.Now().Sub(image.Since) < imageDeadline
}
