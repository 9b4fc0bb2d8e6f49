package gcp

import (
	"context"

	"cloud.google.com/go/run/apiv2/runpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/previewbot/previewbot/internal/fault"
	"github.com/previewbot/previewbot/internal/spec"
)

// Export returns a whole service as the v2 API's JSON, with enums by name.
// Unlike Get, it keeps the settings that Previewbot does not manage.
func (r *Run) Export(ctx context.Context, ref spec.Ref) ([]byte, error) {
	service, err := call(ctx, func(ctx context.Context) (*runpb.Service, error) {
		return r.services.GetService(ctx, &runpb.GetServiceRequest{Name: serviceName(ref)})
	})
	if err != nil {
		return nil, err
	}
	if deleted(service) {
		return nil, &fault.Error{Kind: fault.NotFound, Message: ref.Name + " was deleted"}
	}
	return protojson.Marshal(service)
}
