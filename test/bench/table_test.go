package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheMedianDecides(t *testing.T) {
	for want, f := range map[string]figure{
		"|at most 1.05 x|1.05 x|1 to 9 (3 samples)|met": {unit: "x", goal: atMost(1.05), samples: []float64{9, 1, 1.05}},
		"|at most 1.05 x|1.05 x|one sample|**missed**":  {unit: "x", goal: atMost(1.05), samples: []float64{1.0501}},
		"|under 50 ms|50 ms|10 to 70 (4 samples)|**missed**": {
			unit: "ms", goal: under(50), samples: []float64{70, 10, 60, 40},
		},
		"|at least 1000|999|one sample|**missed**": {goal: atLeast(1000), samples: []float64{999}},
		"|at least 1000|1000|one sample|met":       {goal: atLeast(1000), samples: []float64{1000}},
		"|at most 20|||not measured":               {goal: atMost(20)},
		"||12.3|one sample|":                       {samples: []float64{12.34}},
	} {
		if got := strings.Join(f.cells(true), "|"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestASmallRunMeetsNoGoal(t *testing.T) {
	got := table([]result{{figures: []figure{{goal: atMost(2), samples: []float64{1}}}}}, false)
	if !strings.HasSuffix(got, "| too small to judge |\n") {
		t.Error(got)
	}
}

func TestPercentileIsASample(t *testing.T) {
	var samples []float64
	for v := 250.0; v > 0; v-- {
		samples = append(samples, v)
	}
	got := []float64{percentile(samples, 99), percentile(samples[150:], 99), percentile(samples[:1], 99)}
	if diff := cmp.Diff([]float64{248, 99, 250}, got); diff != "" {
		t.Error(diff)
	}
}

func TestADayAddsUp(t *testing.T) {
	got := day(documents{10, 5, 0}, documents{30, 20, 0}, documents{55, 2, 0})
	if want := (documents{200*10 + 50*30 + 288*55, 200*5 + 50*20 + 288*2, 50}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDocumentsAreSummedOverOtherLabels(t *testing.T) {
	got, err := parseDocuments(`# TYPE previewbot_ledger_documents_total counter
previewbot_ledger_documents_total{a="1",operation="read"} 3
previewbot_ledger_documents_total{operation="read",z="x y"} 1e+03
previewbot_ledger_documents_total{operation="write"} 2
other_total{operation="delete"} 7
`)
	if want := (documents{1003, 2, 0}); err != nil || got != want {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if _, err := parseDocuments("other_total 1\n"); err == nil {
		t.Error("a page without the metric counts as no documents")
	}
}
