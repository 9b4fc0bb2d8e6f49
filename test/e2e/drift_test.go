package e2e

import (
	"strings"
	"testing"

	"cloud.google.com/go/run/apiv2/runpb"

	"github.com/previewbot/previewbot/internal/sandbox"
	"github.com/previewbot/previewbot/internal/sandbox/fakegoogle"
)

func TestUnchangedWorldCausesNoWrites(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change sandbox.Change
		state  string
	}{
		"server defaults": {backend("env: {EMPTY: ''}", "startup_probe: {http: {}}", "liveness_probe: {grpc: {}}"), "ready"},
		"never served":    {backendThat(fakegoogle.NeverListens, "ingress: internal"), "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLedger(t, func(_ *testing.T, h *harness) {
				h.Google.Switch(func(s *fakegoogle.Switches) { s.DropEmptyEnvValues = true })
				h.serve()
				pull := h.open(number, test.change)
				h.await(pull, test.state)
				for _, delivery := range h.GitHub.Deliveries() {
					h.GitHub.Deliver(delivery)
				}
				h.checkSteady(pull)
				h.checkCalls(fakegoogle.CreateService, 1)
				h.checkCalls(fakegoogle.UpdateService, 0)
			})
		})
	}
}

func TestHandEditIsPutBackAndForeignMetadataStays(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		h.serve()
		pull := h.open(number, backend("env: {MODE: preview}"))
		h.await(pull, "ready")

		h.must(h.Google.Edit(backendID, func(s *runpb.Service) {
			s.Labels["cost-centre"] = "retail"
			s.Annotations["acme.dev/owner"] = "payments"
		}))
		h.awaitRollout(backendID)
		h.settle(pull)
		h.checkCalls(fakegoogle.UpdateService, 0)

		h.must(h.Google.Edit(backendID, func(s *runpb.Service) {
			s.Template.Revision = backendID + "-by-hand"
			s.Template.Containers[0].Env[0].Values = &runpb.EnvVar_Value{Value: "debug"}
			s.Template.Scaling.MaxInstanceCount = 50
		}))
		h.awaitRollout(backendID)
		h.sendNoOpEvent(pull)
		h.until("the edit is undone", func() bool { return env(h.container(backendID))["MODE"] == "preview" })

		service := h.Google.Service(backendID)
		checkEqual(t, "max instances", service.GetTemplate().GetScaling().GetMaxInstanceCount(), 2)
		checkEqual(t, "the foreign label", service.GetLabels()["cost-centre"], "retail")
		checkEqual(t, "the foreign annotation", service.GetAnnotations()["acme.dev/owner"], "payments")
		h.await(pull, "ready")
		h.settle(pull)
		h.checkCalls(fakegoogle.UpdateService, 1)
	})
}

func TestSomeoneElsesServiceIsNeverTouched(t *testing.T) {
	onEachLedger(t, func(t *testing.T, h *harness) {
		image := sandbox.ImageRef("legacy", "v1")
		_, err := h.Google.PushImage(image, fakegoogle.Image{})
		h.must(err)
		h.must(h.Google.Create(backendID, &runpb.Service{
			Template: &runpb.RevisionTemplate{Containers: []*runpb.Container{{Image: image}}},
		}))
		h.awaitRollout(backendID)
		theirs := h.Google.Service(backendID)

		h.serve()
		pull := h.open(number, backend())
		report := h.await(pull, "ready")
		ids := h.Google.ServiceIDs()
		if len(ids) != 2 || !strings.HasPrefix(ids[1], backendID+"-") {
			t.Fatalf("the services are %q, want theirs and ours with a suffix", ids)
		}
		checkContains(t, report.Body, runURL(ids[1]))
		checkContains(t, h.ledger(), ids[1])

		pull.Close()
		h.await(pull, "removed")
		h.awaitServices(backendID)
		checkEqual(t, "their service", h.Google.Service(backendID), theirs)
	})
}
