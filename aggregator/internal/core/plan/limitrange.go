package plan

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// bounds are the tightest rules in one dimension, each with the object that sets it. Zero is no rule.
type bounds struct {
	min, max int64
	// ratio is the most limit ÷ request, in thousandths.
	ratio                 int64
	minBy, maxBy, ratioBy string
}

func (p *planner) limitRangeBounds(kind corev1.LimitType, d dimension) bounds {
	var b bounds
	for _, limitRange := range p.constraints.LimitRanges {
		by := "LimitRange " + limitRange.Name
		for _, item := range limitRange.Spec.Limits {
			if item.Type != kind {
				continue
			}
			if least := d.in(item.Min); least > b.min {
				b.min, b.minBy = least, by
			}
			if most := d.in(item.Max); tighter(most, b.max) {
				b.max, b.maxBy = most, by
			}
			if ratio := item.MaxLimitRequestRatio[d.name]; tighter(ratio.MilliValue(), b.ratio) {
				b.ratio, b.ratioBy = ratio.MilliValue(), by
			}
		}
	}
	return b
}

// bounds are the rules for one container.
func (p *planner) bounds(d dimension) bounds {
	b := p.limitRangeBounds(corev1.LimitTypeContainer, d)
	if podLimit := d.of(p.pod.Limits); tighter(podLimit, b.max) {
		b.max, b.maxBy = podLimit, "the pod-level spec.resources"
	}
	return b
}

func tighter(most, than int64) bool { return most > 0 && (than == 0 || most < than) }

// passesRatio does the API server's floating-point sum, which refuses some ratios that are exactly at the bound.
func (b bounds) passesRatio(s span) bool {
	return b.ratio > 0 && float64(s.limit)/float64(s.request)*1000 > float64(b.ratio)
}

// clamp moves a request and a limit into their bounds. It errs upward: for a ratio, the request rises and the limit stays.
func (p *planner) clamp(c *Container, d dimension, s span) span {
	b, from := p.bounds(d), d.span(c.Before)
	if s.request < b.min {
		p.warn("%s gets a %s request of %s, not %s: it is the minimum of %s", c.Name, d.name, d.format(b.min), d.format(s.request), b.minBy)
		if s.limit > 0 && s.limit < from.limit && from.request > 0 {
			s.limit = max(s.limit, min(d.scale(b.min, from.limit, from.request), from.limit))
		}
		if s.request = b.min; s.limit > 0 {
			s.limit = max(s.limit, s.request)
		}
		if p.pinned(from) {
			s = pin(d, from, s)
		}
	}
	// A request with no limit meets the pod's limit in checkPodLevel, as part of the sum.
	if b.max > 0 && s.limit > b.max {
		most := b.max
		if whole := most - most%int64(unit.Core); d == cpu && p.pinned(from) && from.limit%int64(unit.Core) == 0 && whole >= from.limit {
			most = whole
		}
		what := "limit"
		if s.request > most {
			what = "request and limit"
		}
		p.warn("%s gets a %s %s of %s, not %s: %s allows no more than %s", c.Name, d.name, what, d.format(most), d.format(s.limit), b.maxBy, d.format(b.max))
		s = span{min(s.request, most), most}
	}
	if s.limit > 0 && b.passesRatio(s) {
		asked := s.request
		if s.request = d.scale(s.limit, 1000, b.ratio); b.passesRatio(s) {
			s.request += d.step
		}
		s.request = min(s.request, s.limit)
		p.warn("%s gets a %s request of %s, not %s: %s allows a limit of at most %s times the request",
			c.Name, d.name, d.format(s.request), d.format(asked), b.ratioBy, thousandths(b.ratio))
	}
	return s
}

// Admits says that the LimitRanges pass a pod as it is.
func Admits(pod *workload.Workload, limitRanges []*corev1.LimitRange) bool {
	return len(limitRanges) == 0 || newPlanner(pod, annotation.Recommendation{}, workload.Constraints{LimitRanges: limitRanges}, Options{}).checkLimitRanges() == nil
}

// checkLimitRanges admits a pod as the API server would. A template is accepted even when its pods are not.
func (p *planner) checkLimitRanges() *Refusal {
	total := p.podTotal(after)
	for _, d := range dimensions {
		b := p.limitRangeBounds(corev1.LimitTypeContainer, d)
		for _, c := range p.Containers {
			if c.Injected && !c.Changed() { // it is admitted today, with values that may not all be known
				continue
			}
			s := d.span(c.After)
			_, zeroLimit := d.zeros(&c.will)
			if s.limit > 0 && s.request > s.limit {
				return refuse("pods would be refused: %s requests %s %s, and LimitRange %s defaults its limit to %s",
					c.Name, d.name, d.format(s.request), p.constraints.AdmittedContainer(&c.will).LimitRange, d.format(s.limit))
			}
			if fault := b.fault(d, s, *zeroLimit); fault != "" {
				return refuse("pods would be refused: container %s %s", c.Name, fault)
			}
		}
		if fault := p.limitRangeBounds(corev1.LimitTypePod, d).fault(d, d.span(total), false); fault != "" {
			return refuse("pods would be refused: the whole pod %s", fault)
		}
	}
	return nil
}

// fault says which rule s breaks, if any. A limit written as 0 counts as a limit.
func (b bounds) fault(d dimension, s span, zeroLimit bool) string {
	has := func(what string, amount int64) string {
		if amount == 0 {
			return fmt.Sprintf("has no %s %s", d.name, what)
		}
		return fmt.Sprintf("has a %s %s of %s", d.name, what, d.format(amount))
	}
	switch {
	case s.request < b.min:
		return fmt.Sprintf("%s, and the minimum of %s is %s", has("request", s.request), b.minBy, d.format(b.min))
	case s.limit > 0 && s.limit < b.min:
		return fmt.Sprintf("%s, and the minimum of %s is %s", has("limit", s.limit), b.minBy, d.format(b.min))
	case b.max > 0 && (s.limit > b.max || s.limit == 0 && !zeroLimit):
		return fmt.Sprintf("%s, and the maximum of %s is %s", has("limit", s.limit), b.maxBy, d.format(b.max))
	case b.max > 0 && s.request > b.max:
		return fmt.Sprintf("%s, and the maximum of %s is %s", has("request", s.request), b.maxBy, d.format(b.max))
	case b.ratio > 0 && (s.request == 0 || s.limit == 0 || b.passesRatio(s)):
		return fmt.Sprintf("%s and %s, and %s demands a limit of at most %s times the request",
			has("request", s.request), has("limit", s.limit), b.ratioBy, thousandths(b.ratio))
	}
	return ""
}

func thousandths(n int64) string { return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) }
