package control

import (
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

func TestStrangersGetTenAnswersAnHour(t *testing.T) {
	var controls ledger.Controls
	start, answered := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), 0
	for minute := range 120 {
		if answersStranger(&controls, start.Add(time.Duration(minute)*time.Minute)) {
			answered++
		}
	}
	if answered != 20 {
		t.Errorf("%d answers in two hours, want 20", answered)
	}
}
