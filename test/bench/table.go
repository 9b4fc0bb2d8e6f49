package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// result holds the figures of one row, and the method that produced them.
type result struct {
	figures []figure
	method  string
}

// figure is one line of the table. A figure with no samples was not measured.
type figure struct {
	name, unit string
	goal       goal
	samples    []float64
}

func (f *figure) add(sample float64) { f.samples = append(f.samples, sample) }

// goal is a limit on a figure's median. The zero value means no goal.
type goal struct {
	text  string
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

func table(results []result, withVerdicts bool) string {
	var out strings.Builder
	out.WriteString("| Measure | Goal | Median | Spread | Verdict |\n|---|---|---|---|---|\n")
	for _, r := range results {
		for _, f := range r.figures {
			fmt.Fprintf(&out, "| %s |\n", strings.Join(f.cells(withVerdicts), " | "))
		}
	}
	return out.String()
}

func (f *figure) cells(withVerdicts bool) []string {
	amount := func(v float64) string { return strings.TrimSpace(number(v) + " " + f.unit) }
	var wanted, verdict string
	if f.goal.holds != nil {
		wanted = f.goal.text + " " + amount(f.goal.limit)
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
	case !withVerdicts:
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

// number formats a value with three decimals below 10, one decimal below 100, and otherwise no decimals.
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

// percentile returns the smallest sample that is at least as large as the given percentage of the samples.
func percentile(samples []float64, percent int) float64 {
	return slices.Sorted(slices.Values(samples))[(len(samples)*percent+99)/100-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
