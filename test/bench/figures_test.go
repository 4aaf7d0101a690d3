//go:build bench

package bench

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)))]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// String gives the median and the range.
func (s samples) String() string {
	if len(s) == 1 {
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s-%s)", number(s.median()), number(slices.Min(s)), number(slices.Max(s)))
}

// number keeps three digits, or all before the point.
func number(x float64) string {
	return strconv.FormatFloat(x, 'f', max(0, 2-int(math.Log10(max(math.Abs(x), 1)))), 64)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1e3 }

// timed gives the milliseconds of each of n runs.
func timed(n int, run func(i int)) (took samples) {
	for i := range n {
		began := time.Now()
		run(i)
		took = append(took, millis(time.Since(began)))
	}
	return took
}

const ours = "hermes-acpd"

// measure is one figure, taken of the daemon and of its peers.
type measure struct {
	name, unit string
	more       bool    // is better
	target     float64 // times as good as the best peer; 0 for none
	taken      map[string]samples
}

func (m *measure) add(who string, values ...float64) {
	if m.taken == nil {
		m.taken = map[string]samples{}
	}
	m.taken[who] = append(m.taken[who], values...)
}

// lead says how many times as good as the best peer the daemon is.
func (m *measure) lead() float64 {
	lead := math.Inf(1)
	for who, theirs := range m.taken {
		if ratio := m.taken[ours].median() / theirs.median(); who != ours && m.more {
			lead = min(lead, ratio)
		} else if who != ours {
			lead = min(lead, 1/ratio)
		}
	}
	return lead
}

// scoreboard gathers the measures of one run.
type scoreboard []*measure

// judge prints measures, and fails the test for each that misses its target.
func (b *scoreboard) judge(t *testing.T, measures ...*measure) {
	for _, m := range measures {
		var rows strings.Builder
		for _, who := range slices.Sorted(maps.Keys(m.taken)) {
			fmt.Fprintf(&rows, "\n  %-24s %s", who, m.taken[who])
		}
		if m.taken[ours] == nil || len(m.taken) == 1 { // the others failed, or -run left them out
			t.Logf("%s, %s: not compared%s", m.name, m.unit, &rows)
			continue
		}
		t.Logf("%s, %s: %s times as good as the best peer%s", m.name, m.unit, number(m.lead()), &rows)
		if m.lead() < m.target {
			t.Errorf("MISSED: %s: the target is %v times", m.name, m.target)
		}
		if m.target > 0 {
			*b = append(*b, m)
		}
	}
}

// chart draws each lead as a bar on a logarithmic scale, and its target as a tick.
func (b scoreboard) chart() string {
	const left, decade, row, top = 330, 130, 22, 34
	x := func(ratio float64) float64 { return left + decade*math.Log10(min(max(ratio, 1), 1000)) }
	bottom := top + row*len(b)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="780" height="%d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="18" font-weight="bold">Times as good as the best peer (the tick is the target)</text>
`, bottom+26, left)
	for _, ratio := range []float64{1, 10, 100, 1000} {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%.0f</text>`+"\n", x(ratio), top-4, bottom, bottom+16, ratio)
	}
	for i, m := range b {
		y, colour := top+row*i, "#3b7dd8"
		if m.lead() < m.target {
			colour = "#d8843b"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+12, m.name)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="15" fill="%s"/>`, left, y, x(m.lead())-left, colour)
		fmt.Fprintf(&svg, `<path d="M%.0f %dv19" stroke="#222" stroke-width="2"/>`, x(m.target), y-2)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", x(max(m.lead(), m.target))+6, y+12, number(m.lead()))
	}
	return svg.String() + "</svg>\n"
}
