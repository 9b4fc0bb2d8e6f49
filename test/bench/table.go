package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// result is what one row found, and how.
type result struct {
	figures []figure
	method  string
}

// figure is one line of the table. With no samples it was not measured.
type figure struct {
	name, unit string
	goal       goal
	samples    []float64
}

func (f *figure) add(sample float64) { f.samples = append(f.samples, sample) }

// goal is a bound on a figure's median. The zero value is none.
type goal struct {
	words string
	limit float64
	holds func(value float64) bool
}

func atMost(limit float64) goal {
	return goal{"at most", limit, func(v float64) bool { return v <= limit }}
}

func under(limit float64) goal {
	return goal{"under", limit, func(v float64) bool { return v < limit }}
}

func atLeast(limit float64) goal {
	return goal{"at least", limit, func(v float64) bool { return v >= limit }}
}

func table(results []result, judge bool) string {
	var out strings.Builder
	out.WriteString("| Measure | Goal | Median | Spread | Verdict |\n|---|---|---|---|---|\n")
	for _, r := range results {
		for _, f := range r.figures {
			fmt.Fprintf(&out, "| %s |\n", strings.Join(f.cells(judge), " | "))
		}
	}
	return out.String()
}

func (f *figure) cells(judge bool) []string {
	amount := func(v float64) string { return strings.TrimSpace(number(v) + " " + f.unit) }
	var wanted, verdict string
	if f.goal.holds != nil {
		wanted = f.goal.words + " " + amount(f.goal.limit)
	}
	if len(f.samples) == 0 {
		return []string{f.name, wanted, "", "", "not measured"}
	}
	middle, spread := median(f.samples), "one sample"
	if n := len(f.samples); n > 1 {
		spread = fmt.Sprintf("%s to %s (%d samples)", number(slices.Min(f.samples)), number(slices.Max(f.samples)), n)
	}
	switch {
	case f.goal.holds == nil:
	case !judge:
		verdict = "too small to judge"
	case f.goal.holds(middle):
		verdict = "met"
	default:
		verdict = "**missed**"
	}
	return []string{f.name, wanted, amount(middle), spread, verdict}
}

func methods(results []result) string {
	var out strings.Builder
	for _, r := range results {
		if r.method != "" {
			fmt.Fprintln(&out, "-", r.method)
		}
	}
	return out.String()
}

// number keeps three decimals below 10, one below 100, and otherwise none.
func number(v float64) string {
	scale := 1.0
	if v < 10 {
		scale = 1000
	} else if v < 100 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(v*scale)/scale, 'f', -1, 64)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile is the least sample that percent of them do not exceed.
func percentile(samples []float64, percent int) float64 {
	return slices.Sorted(slices.Values(samples))[(len(samples)*percent+99)/100-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
