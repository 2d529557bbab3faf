package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// This file has the rules that bear on the sum of a pod's limits.

// letHPAsFire takes back lower limits that would keep usage below an HPA's target. snug's own advice sees to that, but
// may be older than the HPA.
func (p *planner) letHPAsFire(d dimension) {
	for _, t := range p.constraints.Targets {
		var requested, limit int64
		var lowered []*Container
		bounded := t.Resource == d.name
		for i := range p.Containers {
			if c := &p.Containers[i]; t.Covers(c.Name, c.Role) {
				to := d.span(c.After)
				requested, limit, bounded = requested+to.request, limit+to.limit, bounded && to.limit > 0
				if to.limit < d.span(c.Before).limit {
					lowered = append(lowered, c)
				}
			}
		}
		fires, least := t.Firing(requested)
		for _, c := range lowered {
			if !bounded || limit > fires {
				break
			}
			from, to := d.span(c.Before), d.span(c.After)
			raised := span{to.request, min(workload.RoundUp(to.limit+least-limit, d.step), from.limit)}
			if p.pinned(from) {
				raised = pin(d, from, raised)
			}
			p.warn("%s gets a %s limit of %s, not %s: HPA %s scales at %s a pod, which usage could never pass",
				c.Name, d.name, d.format(raised.limit), d.format(to.limit), t.HPA, d.format(t.ScalePoint(requested)))
			limit += raised.limit - to.limit
			c.write(d, raised)
		}
	}
}

// fitPodMaximum takes back some of each raised limit, where together they would pass a LimitRange's maximum for the
// pod. It keeps what a container needs, and checkLimitRanges refuses the plan if that is still too much.
func (p *planner) fitPodMaximum(advice annotation.Recommendation, d dimension) {
	b := p.limitRangeBounds(corev1.LimitTypePod, d)
	for i := 0; i < len(p.Containers) && b.max > 0; i++ {
		c := &p.Containers[i]
		from, to := d.span(c.Before), d.span(c.After)
		excess := d.span(p.podTotal(after)).limit - b.max
		if excess <= 0 || to.limit <= from.limit {
			continue
		}
		least := max(from.limit, to.request, d.of(advice.Container(c.Name).SafeLimits))
		if limit := max(to.limit-workload.RoundUp(excess, d.step), least); limit < to.limit {
			p.warn("%s gets a %s limit of %s, not %s: %s allows the whole pod %s", c.Name, d.name, d.format(limit), d.format(to.limit), b.maxBy, d.format(b.max))
			c.write(d, span{to.request, limit})
		}
	}
}
