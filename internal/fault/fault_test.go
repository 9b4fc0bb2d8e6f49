package fault_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/previewbot/previewbot/internal/fault"
)

func TestClassificationSurvivesWrapping(t *testing.T) {
	refused := &fault.Error{Kind: fault.Refused, Cause: fault.ActAs, Message: "no"}
	if got := fault.Of(fmt.Errorf("create: %w", refused)); got != refused {
		t.Errorf("Of = %+v, want %+v", got, refused)
	}
}

func TestAnUnclassifiedErrorPasses(t *testing.T) {
	got := fault.Of(errors.New("reset"))
	if got.Kind != fault.Transient || !got.Cause.Retryable() || got.Error() != "reset" {
		t.Errorf("Of = %+v, want a transient error", got)
	}
	if fault.Is(nil, fault.Transient) {
		t.Error("nil counts as an error")
	}
}
