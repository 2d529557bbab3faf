package packing

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeVolumes       = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	daemonSetPod      = "cluster-autoscaler.kubernetes.io/daemonset-pod"

	// How long the cluster autoscaler spares a new pod of kube-system that has no budget.
	systemPodWait = time.Hour
	// How long it waits for a terminating pod beyond a second grace period.
	terminationWait = 30 * time.Second
)

// An eviction is a pod that a drain would have to end. Its why methods complete "pod NAME ...", or return "".
type eviction struct {
	*corev1.Pod
	cluster *Cluster
	manager manager
	budgets []*budget
}

// The cluster autoscaler's rules, gravest first, and the nodes that each keeps. safe-to-evict=true lifts them all.
// Where the manager is unknown, those hold that guard against a loss.
var autoscalerRules = []struct {
	keeps manager
	why   func(*eviction) string
}{
	{anyAutoscaler | unknown, (*eviction).whyMarkedUnsafe},
	{anyAutoscaler | unknown, (*eviction).whyOwnerless},
	{autoscaler | unknown, (*eviction).whyDataOnNode},
	{anyAutoscaler, (*eviction).whyBudgetSpent},
	{autoscaler, (*eviction).whyLocalStorage},
	{anyAutoscaler, (*eviction).whyCustomController},
	{anyAutoscaler, (*eviction).whySystemPod},
}

// A caveat would keep a node that had another manager. Whoever drains the node should know of it.
type caveat struct {
	rank int // the lowest is the gravest
	text string
}

// whyNotDisrupted says why the pod keeps its node from being drained, if so, and notes any caveat on the node.
func (c *Cluster) whyNotDisrupted(p *corev1.Pod, n *node) string {
	e := &eviction{Pod: p, cluster: c, manager: n.manager, budgets: c.budgetsOf(p)}
	if p.DeletionTimestamp == nil {
		if why := cmp.Or(e.whyProtected(), e.whyRefused()); why != "" {
			return why
		}
	} else if !e.stillAwaited() {
		return ""
	}
	if belongsToNode(p, n.manager) || p.Annotations[safeToEvict] == "true" || e.noLongerSpared() {
		return ""
	}
	for rank, rule := range autoscalerRules {
		switch why := rule.why(e); {
		case why == "":
		case rule.keeps&n.manager == 0:
			if n.caveat.text == "" || rank < n.caveat.rank {
				n.caveat = caveat{rank, "pod " + p.Namespace + "/" + p.Name + " " + why}
			}
		case rule.keeps&unknown == 0:
			return why + ", so by default the cluster autoscaler does not evict it"
		default:
			return why
		}
	}
	return ""
}

// whyProtected holds on every node: no label proves that Karpenter's annotation means nothing there.
func (e *eviction) whyProtected() string {
	value, ok := e.Annotations[doNotDisrupt]
	if !ok {
		return ""
	}
	if value == "true" {
		return "has the annotation " + doNotDisrupt
	}
	span, err := time.ParseDuration(value)
	if err != nil || span <= 0 {
		return "" // Karpenter ignores it too.
	}
	why := "has the annotation " + doNotDisrupt + "=" + value
	if e.Status.StartTime == nil {
		return why
	}
	if end := e.Status.StartTime.Add(span); e.cluster.now.Before(end) {
		return why + ", which holds until " + end.UTC().Format(time.RFC3339)
	}
	return ""
}

// stillAwaited says whether the cluster autoscaler still judges a terminating pod like any other.
func (e *eviction) stillAwaited() bool {
	grace := time.Duration(ptr.Deref(e.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	return e.manager&anyAutoscaler != 0 && !e.cluster.now.After(e.DeletionTimestamp.Add(grace+terminationWait))
}

func (e *eviction) whyMarkedUnsafe() string {
	if value := e.Annotations[safeToEvict]; value == "false" || value == "on-completion" {
		return "has the annotation " + safeToEvict + "=" + value
	}
	return ""
}

func (e *eviction) whyOwnerless() string {
	if ownerKind(e.Pod) == "" {
		return "has no owner to start it again"
	}
	return ""
}

func (e *eviction) whyCustomController() string {
	switch kind := ownerKind(e.Pod); kind {
	case "", "ReplicaSet", "StatefulSet", "Job", "ReplicationController":
		return ""
	default:
		return "has a custom controller, of the kind " + kind
	}
}

// whyBudgetSpent is stricter than the Eviction API: it makes no exception for a pod that is not ready.
func (e *eviction) whyBudgetSpent() string {
	for _, b := range e.budgets {
		if b.exhausted {
			return "is under the disruption budget " + b.name + ", which has no disruption left"
		}
	}
	return ""
}

func (e *eviction) whySystemPod() string {
	if e.isSystemPod() && !e.isOld() {
		return "is under an hour old and has no disruption budget"
	}
	return ""
}

// noLongerSpared says that the cluster autoscaler has waited its hour, and now evicts the pod whatever its owner and volumes.
// Its code then passes over safe-to-evict=false too, but its manual promises otherwise.
func (e *eviction) noLongerSpared() bool {
	return e.manager&anyAutoscaler != 0 && e.isSystemPod() && e.isOld() && e.whyMarkedUnsafe() == ""
}

func (e *eviction) isSystemPod() bool {
	return e.Namespace == metav1.NamespaceSystem && len(e.budgets) == 0
}
func (e *eviction) isOld() bool { return e.cluster.now.Sub(e.CreationTimestamp.Time) > systemPodWait }

func (e *eviction) whyDataOnNode() string {
	for i := range e.Spec.Volumes {
		v := &e.Spec.Volumes[i]
		_, pv := e.cluster.bindingOf(e.Pod, v)
		if (v.HostPath != nil && !onlyReads(e.Pod, v.Name) || pv != nil && pv.hostOnly) && !e.mayLose(v) {
			return "may keep data on the node, in the hostPath volume " + v.Name
		}
	}
	return ""
}

func (e *eviction) whyLocalStorage() string {
	for i := range e.Spec.Volumes {
		switch v := &e.Spec.Volumes[i]; {
		case v.HostPath != nil && !e.mayLose(v):
			return "has the hostPath volume " + v.Name
		case v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory && !e.mayLose(v):
			return "has the emptyDir volume " + v.Name
		}
	}
	return ""
}

func (e *eviction) mayLose(v *corev1.Volume) bool {
	return slices.Contains(strings.Split(e.Annotations[safeVolumes], ","), v.Name)
}

func ownerKind(p *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		return owner.Kind
	}
	return ""
}

func isStatic(p *corev1.Pod) bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || ownerKind(p) == "Node"
}

func belongsToNode(p *corev1.Pod, m manager) bool {
	return isStatic(p) || ownerKind(p) == "DaemonSet" || m != karpenter && p.Annotations[daemonSetPod] == "true"
}
