package target

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file cuts raises, so that no pod fails to start or to fit that would have run without snug.

// quotaShare is how full a raise may make a quota. The rest lets every workload roll out at once, with the default surge of 25%.
const quotaShare = 0.8

// cut lowers one amount of the goal to a bound, and its partner where the two must stay in order or equal.
func (c *container) cut(a amount, most int64) (changed bool) {
	if a.of(c.goal.Requirements) <= most {
		return false
	}
	if c.pinned && a.isCPU() && c.Now.Limits.CPU%unit.Core == 0 && most >= int64(unit.Core) {
		most -= most % int64(unit.Core)
	}
	*a.in(&c.goal.Requirements) = most
	request, limit := a.pair()[0].in(&c.goal.Requirements), a.pair()[1].in(&c.goal.Requirements)
	if c.pinned {
		*request, *limit = most, most
	} else if *limit > 0 {
		if ratio := c.mostRatio(a); ratio > 0 { // or the planner would raise the request again
			*limit = min(*limit, int64(float64(*request)*ratio))
		}
		*request = min(*request, *limit)
	}
	return true
}

// mostRatio is the tightest maxLimitRequestRatio for an amount's resource, or zero.
func (c *container) mostRatio(a amount) (most float64) {
	for _, limitRange := range c.limitRanges {
		for _, item := range limitRange.Spec.Limits {
			if ratio, set := item.MaxLimitRequestRatio[a.resource()]; set && (most == 0 || ratio.AsApproximateFloat64() < most) {
				most = ratio.AsApproximateFloat64()
			}
		}
	}
	return most
}

// unraised is an amount without the raise that is in question. To go back up to the template's size is no raise.
func (c *container) unraised(a amount) int64 { return max(a.of(c.Now), a.of(c.Origin)) }

// dropRaise leaves out the raise of an amount, and that of a request that could only rise with it.
func (c *container) dropRaise(a amount) (changed bool) {
	request := a.pair()[0]
	if changed = c.cut(a, c.unraised(a)); changed && request.of(c.goal.Requirements) == a.of(c.goal.Requirements) {
		c.cut(request, c.unraised(request))
	}
	return changed
}

// giveWay takes back raises that have kept a pod from starting. A container that needs its rescue keeps its memory limit.
func (f *Facts) giveWay(c *container) {
	yields := f.Remembered.GivesWay
	if !f.Now.Before(yields.Until) || !f.New && !f.isUnscheduled() && !yields.Running || f.Pause.On && !f.Pause.Restore {
		return
	}
	for _, a := range amounts {
		keeps := c.needsRescue() && (a == memoryLimit || a == memoryRequest && c.pinned)
		switch named := slices.Contains(yields.Amounts, string(a)); {
		case keeps:
		case named && c.cut(a, a.of(c.Origin)) && a.of(c.Origin) < a.of(c.Now):
			c.goal.Why, c.paced, c.gaveWay = "to give way, since "+yields.Cause, false, true
		case !f.New && slices.Contains(requests, a): // or the pod that waits would lack the other resource next
			c.cut(a, c.unraised(a))
		}
	}
}

// total is what the scheduler and quotas count for the pod, with each container at some size.
func (p *sizing) total(size func(*container) workload.Requirements) workload.Requirements {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Overhead: p.Pod.Spec.Overhead, Resources: p.Pod.Spec.Resources}}
	for i := range p.containers {
		c, list := &p.containers[i], &pod.Spec.InitContainers
		if c.Role == annotation.RoleApp {
			list = &pod.Spec.Containers
		}
		resources := corev1.ResourceRequirements{Requests: workload.ListOf(size(c).Requests), Limits: workload.ListOf(size(c).Limits)}
		*list = append(*list, corev1.Container{RestartPolicy: c.spec.RestartPolicy, Resources: resources})
	}
	var all resourcehelper.PodResourcesOptions
	return workload.RequirementsOf(corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, all), Limits: resourcehelper.PodLimits(pod, all)})
}

func sizeNow(c *container) workload.Requirements    { return c.Now }
func sizeWanted(c *container) workload.Requirements { return c.goal.Requirements }

func (p *sizing) class(size func(*container) workload.Requirements) corev1.PodQOSClass {
	sizes := make([]workload.Requirements, len(p.containers))
	for i := range p.containers {
		sizes[i] = size(&p.containers[i])
	}
	return workload.QoS(p.has.Pod, sizes)
}

// fitInitContainers keeps them from making a new pod larger, since that could not give way: few clusters resize them.
func (p *sizing) fitInitContainers() {
	if !p.New {
		return
	}
	most := p.total(func(c *container) workload.Requirements {
		if c.Role == annotation.RoleInit {
			return c.Now
		}
		return c.goal.Requirements
	})
	for i := range p.containers {
		for _, a := range requests {
			if c := &p.containers[i]; c.Role == annotation.RoleInit && (a.isCPU() || !c.pinned || recommend.Floor(c.Advice) == 0) && c.cut(a, a.of(most)) {
				c.goal.Capped = fmt.Sprintf("Its %s stops at the whole pod's. Raise it in the template.", a)
			}
		}
	}
}

// fitQuotas leaves out the raises that would take the room that others need.
func (p *sizing) fitQuotas() {
	quotas := plan.QuotasOn(&p.Pod.Spec, p.class(sizeWanted), p.Quotas)
	// A BestEffort pod that gains requests may come under a quota that demands more of it.
	entersQuota := !slices.Equal(quotas, plan.QuotasOn(&p.Pod.Spec, p.class(sizeNow), p.Quotas))
	for _, q := range quotas {
		a := amount(q.Amount)
		wanted := float64(a.of(p.total(sizeWanted)))
		more := wanted - float64(a.of(p.total(sizeNow)))
		if more <= 0 && !entersQuota {
			continue
		} else if p.New { // quotas are counted a moment late, and all replicas may be arriving together
			more = wanted * float64(max(p.Workload.Replicas, 1))
		}
		used := q.Used
		for i := range p.containers {
			c, share := &p.containers[i], quotaShare
			switch {
			case entersQuota:
				c.goal.Requirements = c.Now
			case !a.isCPU() && c.needsRescue(): // it is for the API server to refuse
				continue
			case !a.isCPU() && p.New && recommend.Floor(c.Advice) > 0:
				share = 1
			case p.Install.NoResize: // it could never give way
				share = 0
			}
			if float64(q.Used)+more <= share*float64(q.Hard) {
				continue
			}
			if c.dropRaise(a) && !c.lostOnlyBoost(a) {
				c.goal.Capped = fmt.Sprintf("Its %s is not raised, to leave room for other pods in ResourceQuota %s.", a, q.Name)
			}
			// The way back to the template's size may fill the quota.
			if back := a.of(c.goal.Requirements) - a.of(c.Now); !p.New && used+back > q.Hard && c.cut(a, a.of(c.Now)) {
				c.goal.Capped = fmt.Sprintf("Its %s is not raised, since ResourceQuota %s has no room.", a, q.Name)
			} else {
				used += back
			}
		}
	}
}

// fitNode cuts raises to what the pod's node has room for, or for a new pod the roomiest that it may use.
func (p *sizing) fitNode() {
	has, wants := p.total(sizeNow).Requests, p.total(sizeWanted).Requests
	for i := range p.containers { // a limit is of no use beyond what the node holds
		if c := &p.containers[i]; memoryLimit.of(c.goal.Requirements) > c.unraised(memoryLimit) {
			wants.Memory = max(wants.Memory, has.Memory-c.Now.Requests.Memory+c.goal.Limits.Memory)
		}
	}
	node, holds := p.roomiest(has, wants)
	if node == nil && (p.Node != nil || !p.New || len(p.Nodes) == 0) {
		return // nothing is known of it
	}
	room, cause := p.roomOn(node, has, holds)
	for i := range p.containers {
		c := &p.containers[i]
		most := max(int64((holds.Memory-has.Memory+c.Now.Requests.Memory)/unit.Mi*unit.Mi), c.unraised(memoryLimit))
		if c.cut(memoryLimit, most) && node != nil {
			c.goal.Capped = fmt.Sprintf("Its memory is not raised past %s, which is what node %s holds beside its DaemonSets.", unit.Bytes(most), node.Name)
		}
		for _, a := range requests {
			over := a.of(p.total(sizeWanted)) - a.of(workload.Requirements{Requests: room})
			most := max((a.of(c.goal.Requirements)-over)/a.step()*a.step(), a.of(c.Now))
			if wanted := a.of(c.goal.Requirements); over > 0 && c.cut(a, most) && !c.lostOnlyBoost(a) {
				c.goal.Capped = fmt.Sprintf("Its %s is %s and not %s, since %s.", a, a.format(a.of(c.goal.Requirements)), a.format(wanted), cause)
				if wanted > a.of(c.Origin) {
					c.goal.Capped += " Raise it in the template, so that the scheduler makes room."
				}
			}
		}
	}
}

// overfills says that a running pod's node has no room for it, as when the planner has added what a newer LimitRange demands.
func (p *sizing) overfills(pod *corev1.Pod) bool {
	if p.New || p.Node == nil || p.Neighbors == nil || len(p.Node.Status.Allocatable) == 0 {
		return false
	}
	has, free, wants := p.total(sizeNow).Requests, Free(p.Node, p.Neighbors, p.replaces), Requests(&corev1.Pod{Spec: pod.Spec})
	return wants.CPU > max(has.CPU, free.CPU) || wants.Memory > max(has.Memory, free.Memory)
}

// roomiest returns the node that holds most of what the pod wants, memory first, and what it holds beside its DaemonSets.
func (p *sizing) roomiest(has, wants unit.Resources) (best *Node, holds unit.Resources) {
	better := func(room unit.Resources) bool {
		a, b := workload.Lesser(room, wants), workload.Lesser(holds, wants)
		return best == nil || a.Memory > b.Memory || a.Memory == b.Memory && a.CPU > b.CPU
	}
	for node := range p.openNodes {
		if len(node.Status.Allocatable) == 0 || !better(workload.ResourcesOf(node.Status.Allocatable)) {
			continue
		}
		least := workload.Lesser(has, wants)
		if room := plan.Room(node.Node, p.Daemons, p.Workload.Ref); better(room) && (node == p.Node || workload.Lesser(room, least) == least) {
			best, holds = node, room
		}
		if best != nil && workload.Lesser(holds, wants) == wants {
			break
		}
	}
	return best, holds
}

// roomOn is the most that the pod may request, with a clause that says why. The node may be nil.
func (p *sizing) roomOn(node *Node, has, holds unit.Resources) (room unit.Resources, cause string) {
	spec := &p.Pod.Spec
	preempts := spec.Priority != nil && *spec.Priority > 0 && (spec.PreemptionPolicy == nil || *spec.PreemptionPolicy != corev1.PreemptNever)
	switch {
	case node == nil:
		return has, "no node that it may use is known to hold more"
	case node == p.Node && p.Neighbors != nil:
		return workload.Lesser(holds, Free(node, p.Neighbors, p.replaces)), "node " + node.Name + " has no more room"
	case p.New && node == p.Node:
		return has, "the room on node " + node.Name + " is not known"
	case p.New && preempts && p.Install.InPlace && !p.Install.NoResize:
		return has, "a larger pod might preempt others; it is raised once it runs"
	}
	return holds, "node " + node.Name + " holds no more beside its DaemonSets"
}

// replaces says that a neighbor is the pod itself, or a DaemonSet's pod that is leaving for it.
func (p *sizing) replaces(other *corev1.Pod) bool {
	if !p.New {
		return other.UID == p.Pod.UID
	}
	own, theirs := metav1.GetControllerOfNoCopy(p.Pod), metav1.GetControllerOfNoCopy(other)
	return other.DeletionTimestamp != nil && own != nil && theirs != nil && own.UID == theirs.UID
}

// Free is what a node has left beside its pods, as the scheduler counts them, but for those to leave out.
func Free(node *Node, pods []corev1.Pod, leaveOut func(*corev1.Pod) bool) unit.Resources {
	free := workload.ResourcesOf(node.Status.Allocatable)
	for i := range pods {
		if pod := &pods[i]; !HasEnded(pod) && !leaveOut(pod) {
			free = workload.Minus(free, Requests(pod))
		}
	}
	return free
}

// Requests are a whole pod's, as the scheduler counts them.
func Requests(pod *corev1.Pod) unit.Resources {
	return workload.ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
}

// HasEnded says that a pod holds no room any more.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
