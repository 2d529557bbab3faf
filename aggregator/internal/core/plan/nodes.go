package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/unit"
)

// checkNodes refuses pods that would stay Pending however many others were moved out of their way.
func (p *planner) checkNodes() *Refusal {
	total := p.podTotal(after).Requests
	for _, d := range dimensions {
		if largest := d.of(p.constraints.LargestNode); largest > 0 && d.of(total) > largest {
			return refuseUnless(Nodes, "no node could hold a pod that requests %s %s: the largest can allocate %s", d.name, d.format(d.of(total)), d.format(largest))
		}
	}
	if p.opts.Cluster == nil || len(p.opts.Cluster.Nodes) == 0 {
		return nil
	}

	pod, daemon := p.newPod(), p.workload.Group == "apps" && p.workload.Kind == "DaemonSet"
	if daemon {
		p.warnOfNodesLeft(pod)
	}
	needs, needed := requests(pod, total), requests(pod, p.Before.Requests)
	placement := PlacementOf(pod, daemon)
	needsMore := workload.Lesser(total, p.Before.Requests) != total || len(p.NodeSelector)+len(p.DropSelector) > 0
	causes, fits := map[string]int{}, false
	var roomiest *corev1.Node
	for i := range p.opts.Cluster.Nodes {
		node := &p.opts.Cluster.Nodes[i]
		if cause := placement.barred(node); cause != "" {
			causes[cause]++
			continue
		}
		if needsMore {
			node = p.lessDaemons(node)
		}
		short := shortOf(node, needs)
		if short == "" && !daemon {
			return nil
		} else if short == "" {
			fits = true
			continue
		}
		if daemon && shortOf(node, needed) == "" {
			return refuseUnless(Nodes, "node %s could no longer hold its pod, which would request %s", node.Name, p.shortage(node, needs, short))
		}
		if roomiest == nil || node.Status.Allocatable.Name(short, "").Cmp(roomiest.Status.Allocatable[short]) > 0 {
			roomiest = node
		}
	}

	if fits {
		return nil
	}
	var why []string
	if roomiest != nil {
		why = append(why, fmt.Sprintf("on %s, the largest open to it, it would request %s", roomiest.Name, p.shortage(roomiest, needs, shortOf(roomiest, needs))))
	}
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		why = append(why, fmt.Sprintf("%d of %d nodes %s", causes[cause], len(p.opts.Cluster.Nodes), cause))
	}
	return refuseUnless(Nodes, "no node could hold a pod: %s", strings.Join(why, "; "))
}

// requests are the pod's in every resource, with the given CPU and memory.
func requests(pod *corev1.Pod, total unit.Resources) corev1.ResourceList {
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, d := range dimensions {
		list[d.name] = d.quantity(d.of(total) + d.in(pod.Spec.Overhead))
	}
	return list
}

// barred says why a pod of any size could not go to the node, in words that follow "2 of 3 nodes".
func (p Placement) barred(node *corev1.Node) string {
	if match, _ := p.affinity.Match(node); !match || p.nodeName != "" && p.nodeName != node.Name {
		return "fail its node selector or affinity"
	}
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append([]corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}, taints...)
	}
	taint, found := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, p.tolerations, func(taint *corev1.Taint) bool {
		// The DaemonSet controller adds tolerations for cordons and the nodes' own conditions.
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && (!p.daemon || !strings.HasPrefix(taint.Key, "node.kubernetes.io/"))
	}, true)
	switch {
	case !found:
		return ""
	case taint.Key == corev1.TaintNodeUnschedulable:
		return "are cordoned"
	}
	return "have the taint " + taint.ToString()
}

// shortOf names a resource that the node has too little of, if any.
func shortOf(node *corev1.Node, needs corev1.ResourceList) (short corev1.ResourceName) {
	for name, need := range needs {
		if need.Cmp(node.Status.Allocatable[name]) > 0 && (short == "" || name < short) {
			short = name
		}
	}
	return short
}

// lessDaemons is the node with what DaemonSets leave as its allocatable.
func (p *planner) lessDaemons(node *corev1.Node) *corev1.Node {
	less, room := *node, Room(node, p.opts.Cluster.Daemons, p.workload.Ref)
	less.Status.Allocatable = maps.Clone(node.Status.Allocatable)
	for _, d := range dimensions {
		if d.of(room) != d.in(node.Status.Allocatable) {
			less.Status.Allocatable[d.name] = d.quantity(d.of(room))
		}
	}
	return &less
}

func (p *planner) shortage(node *corev1.Node, needs corev1.ResourceList, name corev1.ResourceName) string {
	text := fmt.Sprintf("%s %s of the %s allocatable", name, needs.Name(name, ""), node.Status.Allocatable.Name(name, ""))
	if len(p.opts.Cluster.Daemons) > 0 {
		text += " beside DaemonSets"
	}
	return text
}

// warnOfNodesLeft says where a DaemonSet would run no more.
func (p *planner) warnOfNodesLeft(moved *corev1.Pod) {
	today, then := PlacementOf(&corev1.Pod{Spec: *p.opts.Cluster.Spec}, true), PlacementOf(moved, true)
	runs, leaves := 0, 0
	for i := range p.opts.Cluster.Nodes {
		if node := &p.opts.Cluster.Nodes[i]; today.Allows(node) {
			if runs++; !then.Allows(node) {
				leaves++
			}
		}
	}
	if leaves > 0 {
		p.warn("the DaemonSet leaves %d of the %d nodes that it runs on", leaves, runs)
	}
}
