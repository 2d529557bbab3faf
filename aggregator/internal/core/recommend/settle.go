package recommend

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	// A change is a trifle unless it passes one of these shares, and the resource's least step too.
	leastRise = 0.04
	leastFall = 0.05

	leastCPUStep    unit.Millicores = 2
	leastMemoryStep                 = 2 * unit.Mi
	// killNews is how often a kill that changes no number may be published.
	killNews = time.Hour
)

// Published is the advice as last published, with what decides when it may next change.
// The zero value means that nothing has been.
type Published struct {
	Advice annotation.Recommendation `json:"advice"`
	// Lowered is when a number last fell, or all were set anew.
	Lowered time.Time `json:"lowered,omitzero"`
	// Killed is when a kill was last published.
	Killed time.Time `json:"killed,omitzero"`
	// Rules and Template are digests of the policy and HPAs, and of the resources, that the advice was made for.
	Rules    uint64 `json:"rules,omitempty,string"`
	Template uint64 `json:"template,omitempty,string"`
}

// Settle decides what to publish, given what was published and the advice of the moment. Increases, OOM floors
// and whatever follows from a new template or policy pass at once, decreases once a period, and trifles never.
// A reason changes only with its numbers. Keep next even if the advice has not changed.
func Settle(last Published, fresh annotation.Recommendation, in Input) (next Published, changed bool) {
	next = last
	next.Rules, next.Template = in.rulesDigest(fresh), in.templateDigest()
	// Applying the advice changes the template too, and must not call for another rollout.
	anew := next.Rules != last.Rules || next.Template != last.Template && !in.applied(last.Advice)
	next.Advice = fresh
	next.Advice.Containers = slices.Clone(fresh.Containers)
	for i := range next.Advice.Containers {
		c := &next.Advice.Containers[i]
		old := last.Advice.Container(c.Name)
		if anew || old == nil || old.Provisional != c.Provisional || old.Role != c.Role || old.Injected != c.Injected {
			next.Lowered = in.Now
		} else if settle(old, c, in.Now.Sub(last.Lowered) >= in.Policy(c.Name).Period, in.Now.Sub(last.Killed) >= killNews) {
			next.Lowered = in.Now
		}
		if c.LastOOM != nil && (old == nil || !sameOOM(old.LastOOM, c.LastOOM)) {
			next.Killed = in.Now
		}
	}
	in.keepBurstable(next.Advice)
	if sameAdvice(last.Advice, next.Advice) {
		next.Advice = last.Advice
		return next, false
	}
	return next, true
}

// numbers is what is published of one resource.
type numbers[T amount] struct{ request, limit, safe T }

func cpuOf(c *annotation.Container) numbers[unit.Millicores] {
	return numbers[unit.Millicores]{c.Requests.CPU, c.Limits.CPU, c.SafeLimits.CPU}
}

func memoryOf(c *annotation.Container) numbers[unit.Bytes] {
	return numbers[unit.Bytes]{c.Requests.Memory, c.Limits.Memory, c.SafeLimits.Memory}
}

// settle takes back from c whatever is not worth publishing over old, and reports whether a number fell.
func settle(old, c *annotation.Container, mayFall, mayTellKill bool) (fell bool) {
	// A floor that comes or goes is never a trifle, and nor is a leak. But a kill brings no decrease forward.
	floorRose, floorFell := Floor(c) > Floor(old), Floor(c) < Floor(old)
	force := floorRose && c.Requests.Memory >= old.Requests.Memory || floorFell && mayFall || c.SuspectedLeak != old.SuspectedLeak

	cpu, newCPU := step(cpuOf(old), cpuOf(c), leastCPUStep, mayFall, floorRose && c.Provisional)
	memory, newMemory := step(memoryOf(old), memoryOf(c), leastMemoryStep, mayFall, force)
	c.Requests = unit.Resources{CPU: cpu.request, Memory: memory.request}
	c.Limits = unit.Resources{CPU: cpu.limit, Memory: memory.limit}
	c.SafeLimits = unit.Resources{CPU: cpu.safe, Memory: memory.safe}
	if !newCPU {
		c.Reason.CPU = old.Reason.CPU
	}
	if !newMemory {
		c.Reason.Memory = old.Reason.Memory
		if !floorRose && (floorFell || !mayTellKill) {
			c.LastOOM = old.LastOOM
		}
	}
	if !newCPU && !newMemory {
		c.Capped = old.Capped
	}
	return cpu.request < old.Requests.CPU || memory.request < old.Requests.Memory ||
		cpu.limit < old.Limits.CPU || memory.limit < old.Limits.Memory
}

// step returns the numbers to publish for one resource, and whether they are the fresh ones.
func step[T amount](old, fresh numbers[T], least T, mayFall, force bool) (next numbers[T], taken bool) {
	rose := func(from, to T) bool { return to >= from+least && float64(to) > float64(from)*(1+leastRise) }
	fell := func(from, to T) bool { return to <= from-least && float64(to) < float64(from)*(1-leastFall) }
	switch {
	case force, rose(old.request, fresh.request), mayFall && (fell(old.request, fresh.request) || fell(old.limit, fresh.limit)):
		return fresh, true
	case rose(old.limit, fresh.limit), fresh.limit > 0 && rose(old.safe, fresh.safe):
		// Only the limit's side is urgent. What would fall beside it waits for its turn.
		return numbers[T]{max(old.request, fresh.request), max(old.limit, fresh.limit), fresh.safe},
			fresh.request >= old.request
	default:
		return old, false
	}
}

// Floor is the least memory request that a container's recent kills call for. The advice may be nil.
func Floor(c *annotation.Container) unit.Bytes {
	if c == nil || c.LastOOM == nil {
		return 0
	}
	return c.LastOOM.Floor
}

func sameOOM(a, b *annotation.OOM) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Time.Equal(b.Time) && a.Cause == b.Cause && a.Limit == b.Limit && a.Floor == b.Floor
}

func sameAdvice(a, b annotation.Recommendation) bool {
	return a.Provisional == b.Provisional && a.SettlesAt.Equal(b.SettlesAt) &&
		slices.EqualFunc(a.Containers, b.Containers, func(a, b annotation.Container) bool {
			same := sameOOM(a.LastOOM, b.LastOOM)
			a.LastOOM, b.LastOOM = nil, nil
			return same && a == b
		})
}

// applied reports whether the template has just what advice says.
func (in *Input) applied(advice annotation.Recommendation) bool {
	for _, c := range in.Workload.Containers {
		if a := advice.Container(c.Name); a != nil && (a.Requests != c.Requests || a.Limits != c.Limits) {
			return false
		}
	}
	return true
}

// A digest gathers values to be hashed. Its result is stored, so it is the same in every process.
type digest []byte

func (d digest) text(s string) digest { return append(append(d, s...), 0) }

func (d digest) numbers(values ...float64) digest {
	for _, v := range values {
		d = binary.LittleEndian.AppendUint64(d, math.Float64bits(v))
	}
	return d
}

func (d digest) resources(r unit.Resources) digest {
	return d.numbers(float64(r.CPU), float64(r.Memory))
}

func (d digest) model(m policy.Model) digest {
	return d.numbers(float64(m.History), m.Risk, m.Percentile, m.Margin, m.TargetUtilization)
}

func (d digest) sum() uint64 {
	h := fnv.New64a()
	_, _ = h.Write(d) // a hash cannot fail
	return h.Sum64()
}

// rulesDigest leaves out the largest node, which an autoscaler may change all day for every workload at once.
func (in *Input) rulesDigest(advice annotation.Recommendation) uint64 {
	d := make(digest, 0, 512)
	for i := range advice.Containers {
		name := advice.Containers[i].Name
		p := in.Policy(name)
		d = d.text(string(p.Limits)).model(p.CPU).model(p.Memory)
		d = d.resources(unit.Resources{CPU: p.CPUMin, Memory: p.MemMin}).resources(unit.Resources{CPU: p.CPUMax, Memory: p.MemMax})
		if p.OOMProtection {
			d = d.numbers(p.OOMBumpRatio, float64(p.OOMHistory))
		}
		if c := in.Workload.Container(name); c != nil {
			d = fmt.Append(d.text(c.Heap.Setting), c.Heap.FromRequest, c.Heap.FromLimit)
		}
	}
	for _, t := range in.Constraints.Targets {
		d = d.text(t.HPA).text(string(t.Resource)).text(t.Container).numbers(float64(t.Percent))
	}
	return d.sum()
}

func (in *Input) templateDigest() uint64 {
	d := make(digest, 0, 256).resources(in.Workload.Pod.Requests).resources(in.Workload.Pod.Limits)
	for _, c := range in.Workload.Containers {
		admitted := in.Constraints.AdmittedContainer(&c)
		d = d.text(c.Name).resources(admitted.Requests).resources(admitted.Limits)
	}
	return d.sum()
}
