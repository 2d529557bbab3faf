package recommend

import (
	"fmt"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file is the advice for requests together with the HPA targets that divide by them.

const (
	// A workload has never come near its scale point if its busiest minute was below this share of it. The point may
	// then fall to that minute times this margin.
	farBelowShare, idleMargin = 0.5, 1.2
	// A workload has sat at maxReplicas if it was there for this share of its hours.
	atMaxShare = 0.02
	// A scale point falls no further than leaves maxReplicas pods room for this many times the busiest load.
	topLoadMargin = 10
	// roundingRoom makes up for a percentage that is rounded down.
	roundingRoom = 1.02
)

// scaling is what a container's history says of an HPA's work.
type scaling struct {
	// peak is the busiest minute of any pod, and the highest working set.
	peak unit.Resources
	// load is the most that all pods can have used together: an hour's peak, as if each of its pods had had it at once.
	load unit.Resources
	// atMax is the share of the hours in which maxReplicas pods ran.
	atMax float64
}

func (s *subject) scalingOf(days []history.Day) (found scaling) {
	if len(s.Constraints.Targets) == 0 {
		return found
	}
	var hours, atMax float64
	fewest, most := s.Constraints.Targets[0].MinReplicas, s.Constraints.Targets[0].MaxReplicas
	for _, h := range history.Hours(days) {
		cpu, pods := ceil[unit.Millicores](h.CPUHigh.Upper()), max(h.Pods(), float64(fewest), 1)
		found.peak = unit.Resources{CPU: max(found.peak.CPU, cpu), Memory: max(found.peak.Memory, h.WorkingSet)}
		found.load = unit.Resources{CPU: max(found.load.CPU, scale(cpu, pods)), Memory: max(found.load.Memory, scale(h.WorkingSet, pods))}
		if hours++; most > 0 && h.Pods() > float64(most)-0.25 {
			atMax++
		}
	}
	found.atMax = atMax / max(hours, 1)
	return found
}

// recorded adds up the peaks and the loads of the containers that a target covers.
func recorded(subjects []*subject, t workload.Target) (sum struct{ peak, load int64 }) {
	for _, s := range subjects {
		if t.Covers(s.name, s.role) {
			sum.peak, sum.load = sum.peak+t.Of(s.scaling.peak), sum.load+t.Of(s.scaling.load)
		}
	}
	return sum
}

// allMeasured says that there is usage of every container that the target covers.
func allMeasured(subjects []*subject, t workload.Target) bool {
	for c := range subjects[0].containers {
		if t.Covers(c.Name, c.Role) && !slices.ContainsFunc(subjects, func(s *subject) bool { return s.name == c.Name }) {
			return false
		}
	}
	return true
}

func farBelow(subjects []*subject, t workload.Target, scalePoint int64) bool {
	return allMeasured(subjects, t) && float64(recorded(subjects, t).peak) < farBelowShare*float64(scalePoint)
}

// atMaximum says that the HPA has wanted more pods than it may have. With one size only, idle pods are no sign of that.
func (in *Input) atMaximum(subjects []*subject, t workload.Target) bool {
	if t.MaxReplicas == 0 || farBelow(subjects, t, t.ScalePoint(in.requested(t))) {
		return false
	}
	return in.Workload.Replicas >= int(t.MaxReplicas) || slices.ContainsFunc(subjects, func(s *subject) bool { return s.scaling.atMax >= atMaxShare })
}

// adviseWithHPA adds the joint advice, if there is any to give.
func (in *Input) adviseWithHPA(advice *annotation.Recommendation, subjects []*subject) {
	targets := in.Constraints.Targets
	i := slices.IndexFunc(targets, workload.Target.OfRequest)
	if i < 0 {
		return
	}
	if other := slices.IndexFunc(targets, func(t workload.Target) bool { return t.HPA != targets[i].HPA }); other >= 0 {
		advice.Notes = append(advice.Notes, fmt.Sprintf("Two HPAs scale it, %s and %s, so its requests stay as they are.", targets[i].HPA, targets[other].HPA))
		return
	}
	atMax := slices.ContainsFunc(targets, func(t workload.Target) bool { return in.atMaximum(subjects, t) })
	if atMax {
		advice.Notes = append(advice.Notes, fmt.Sprintf("It has sat at the maxReplicas of HPA %s, %d, so the requests that the HPA counts are not lowered. Raise maxReplicas.",
			targets[i].HPA, targets[i].MaxReplicas))
	}
	j := joint{WithHPA: annotation.WithHPA{Containers: map[string]annotation.Size{}}, atMax: atMax}
	cpuRules.adviseJointly(&j, subjects)
	memoryRules.adviseJointly(&j, subjects)
	if len(j.Targets) > 0 {
		j.Reason, advice.WithHPA = j.reason.String(), &j.WithHPA
	}
}

type joint struct {
	annotation.WithHPA
	reason reason
	atMax  bool
}

// adviseJointly sizes the containers as if each target were the AverageValue that it comes to, and turns that back.
func (r rules[T]) adviseJointly(j *joint, subjects []*subject) {
	in := subjects[0].Input
	today := r.own(in.Constraints.Targets)
	values := slices.Clone(today)
	for i, t := range today {
		if !t.OfRequest() {
			continue
		}
		if !in.hasAllRequests(t) || busiest(subjects, t) < 0 {
			return
		}
		point := t.ScalePoint(in.requested(t))
		if in.Workload.Replicas <= int(t.MinReplicas) && farBelow(subjects, t, point) {
			forTopLoad := scale(T(recorded(subjects, t).load), roundingRoom*topLoadMargin/float64(max(t.MaxReplicas, 1)))
			point = min(point, int64(max(scale(T(recorded(subjects, t).peak), idleMargin), forTopLoad, 1)))
		}
		values[i].Percent, values[i].Suspended, values[i].Value = 0, 0, point
	}
	sized := r.conclude(subjects, values, true)
	var targets []annotation.HPATarget
	var pod annotation.Size
	var why reason
	worthIt := false
	for i, t := range today {
		if !t.OfRequest() {
			continue
		}
		was, will := in.requested(t), requestedWith(subjects, sized, t)
		if in.dividesByPod(t) {
			pod = r.podLevel(subjects, sized, values[i])
			will = t.Of(pod.Requests)
		}
		if j.atMax && will < was {
			return
		}
		// A request that other rules keep up has room for more than the least scale point.
		before := t.ScalePoint(was)
		point := min(before, max(values[i].Value, int64(float64(will)*in.Policy(t.Container).HPAMaxTarget)))
		if _, least := (workload.Target{Value: point, Tolerance: t.Tolerance}).Firing(0); point > values[i].Value && !canReach(subjects, sized, t, least) {
			point = values[i].Value
		}
		target := annotation.HPATarget{
			HPA: t.HPA, Resource: string(t.Resource), Container: t.Container, Utilization: workload.Utilization(point, will),
			ScalePoint: t.Amount(point), CurrentScalePoint: t.Amount(before),
			TopLoad: t.Amount(t.TopLoad(point)), CurrentTopLoad: t.Amount(t.TopLoad(before)),
		}
		targets, worthIt = append(targets, target), worthIt || t.Suspended > 0 || moved(was, will, leastFall)
		round, goal := sized[busiest(subjects, t)].round, fmt.Sprintf("%d%% of %v", target.Utilization, T(will))
		if target.Utilization == 0 {
			goal = fmt.Sprintf("an AverageValue beside a request of %v", T(will))
		}
		if point < before {
			why.add("It has stayed at minReplicas, far below the %v a pod at which HPA %s scales. Its busiest pod used %v, so %s adds no replica.",
				round(T(before)), t.HPA, T(recorded(subjects, t).peak), goal)
			why.add("The top load, at %d replicas, falls from %v to %v, which is at least %d times the busiest load on record, %v.",
				t.MaxReplicas, round(T(t.TopLoad(before))), round(T(t.TopLoad(point))), topLoadMargin, round(T(recorded(subjects, t).load)))
		} else {
			why.add("HPA %s scales at %v a pod, which is %d%% of %v and %s, so replicas follow the load as before, up to the top load of %v.",
				t.HPA, round(T(before)), t.UtilizationOf(was, was), T(was), goal, round(T(t.TopLoad(before))))
		}
	}
	if !worthIt {
		return
	}
	j.Targets, j.Pod = append(j.Targets, targets...), plus(j.Pod, pod)
	j.reason.add("%s", why.String())
	for i, s := range subjects {
		if t := s.target(r.name); t != nil && s.adjustable() && sized[i].request > 0 {
			j.Containers[s.name] = plus(j.Containers[s.name], annotation.Size{Requests: t.Amount(int64(sized[i].request)), Limits: t.Amount(int64(sized[i].limit))})
		}
	}
}

func plus(a, b annotation.Size) annotation.Size {
	return annotation.Size{Requests: workload.Plus(a.Requests, b.Requests), Limits: workload.Plus(a.Limits, b.Limits)}
}

// hasAllRequests says that the HPA can work out its metric today.
func (in *Input) hasAllRequests(t workload.Target) bool {
	for c, admitted := range in.containers {
		if t.Covers(c.Name, c.Role) && t.Of(admitted.Requests) == 0 {
			return in.dividesByPod(t)
		}
	}
	return true
}

// canReach says that the busiest container's limit lets the pod's usage get to an amount.
func canReach[T amount](subjects []*subject, sized []sizing[T], t workload.Target, usage int64) bool {
	limit := sized[busiest(subjects, t)].limit
	return limit == 0 || int64(limit) >= usage
}

// podLevel sizes spec.resources around the containers. Its limit stays, unless it equals the request.
func (r rules[T]) podLevel(subjects []*subject, sized []sizing[T], t workload.Target) annotation.Size {
	in := subjects[0].Input
	request, limit := max(requestedWith(subjects, sized, t), in.leastRequested(t)), t.Of(in.Workload.Pod.Limits)
	for i := range sized {
		request = max(request, int64(sized[i].request)) // an init container's may be the highest
	}
	if limit == t.Of(in.Workload.Pod.Requests) {
		_, limit = t.Firing(0)
		var safe int64
		for i := range sized {
			limit, safe = max(limit, int64(sized[i].limit)), safe+int64(sized[i].safe)
			if sized[i].keepsLimit {
				limit = max(limit, t.Of(in.Workload.Pod.Limits))
			}
		}
		request = max(request, limit, safe)
		limit = 1
	}
	request = int64(sized[busiest(subjects, t)].round(T(request)))
	if limit > 0 {
		limit = max(limit, request)
	}
	return annotation.Size{Requests: t.Amount(request), Limits: t.Amount(limit)}
}
