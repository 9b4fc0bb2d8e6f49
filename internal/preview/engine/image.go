package engine

import (
	"context"

	"github.com/previewbot/previewbot/internal/ledger"
	"github.com/previewbot/previewbot/internal/preview/component"
	"github.com/previewbot/previewbot/internal/preview/component/image"
)

type imageHandler struct {
	*deployment
	want image.Want
}

func (h imageHandler) apply(ctx context.Context) component.Result {
	s, known := h.rec.Service(h.want.Service), h.outcome(h.want.Service)
	in := image.Inputs{Live: known.live, LastingDelay: h.rec.Delay.Lasting}
	if in.Retargeted = h.images.Retarget(h.want, &s.Images); in.Retargeted {
		s.Failure = nil
	}
	in.Failed = s.Failure != nil
	state := image.State{Images: &s.Images, Retry: &s.Retry, Pinned: &h.rec.Controls.Pinned}
	result := h.images.Apply(ctx, h.want, in, state)
	noteFailure(s, result)
	known.image, known.staleImage = result.Phase, h.images.Stale(s.Image, h.want.Fork)
	if result.Phase == component.Ready {
		known.pinned = image.Pin(h.want, &s.Images)
	}
	return result
}

func (h imageHandler) resources() []ledger.Resource {
	return image.Resources(h.want, &h.rec.Service(h.want.Service).Images)
}
