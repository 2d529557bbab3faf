package handsoff

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// restLength is over twice the pause between two batches of decreases.
const restLength = 8 * window

// A check says what is wrong with a run now. Both of its sides are locked. It is a fault only if it lasts.
type check func(*run) error

// podsStart fails for a pod that is refused or Pending, and runs in the twin. The sides need not place their pods alike,
// nor the same workload win the last of a quota, so a pod that would lack room even without snug's raises is no fault.
func podsStart(r *run) error {
	for _, w := range r.auto.world.workloads {
		ours, theirs := r.auto.upToDate(w), r.twin.upToDate(w)
		if len(ours) < min(len(theirs), r.auto.replicas(w)) && r.auto.wouldHaveRoom(w, r.twin.unraised(theirs[len(theirs)-1])) {
			return fmt.Errorf("a pod is refused or Pending: %s runs %d of its template, and %d in the twin", w.name, len(ours), len(theirs))
		}
	}
	return nil
}

// replicasAgree leaves out a workload that lacks pods on either side, since its HPA then sees another load.
func replicasAgree(r *run) error {
	for _, w := range r.auto.world.workloads {
		ours, theirs := r.auto.replicas(w), r.twin.replicas(w)
		if len(r.auto.upToDate(w)) >= ours && len(r.twin.upToDate(w)) >= theirs && max(ours-theirs, theirs-ours) > 1 {
			return fmt.Errorf("replicas differ: %s has %d, and %d in the twin", w.name, ours, theirs)
		}
	}
	return nil
}

// noLimitIsAdded fails for a memory limit that a resize gave a container, since none can take it away again.
func noLimitIsAdded(r *run) error {
	for _, p := range r.auto.running {
		for i, has := range p.enforced {
			if p.first[i].Limits.Memory == 0 && has.Limits.Memory > 0 && !r.auto.byHand[p.UID] {
				return fmt.Errorf("a limit is added: %s started with %s, and has %s", p.Name, p.first[i], has)
			}
		}
	}
	return nil
}

func resizingRests(r *run) error {
	if time.Since(r.auto.resized) < restLength || time.Since(r.auto.moved) < restLength {
		return fmt.Errorf("resizing does not rest: pods still change, after %d resizes", r.auto.resizes)
	}
	return nil
}

// podsAreRestored lets a pod differ from its template only if a person resized it, if it keeps memory that it ran
// short of, or if its node, a quota or a LimitRange does not let it go back.
func podsAreRestored(r *run) error {
	s := r.auto
	for _, pod := range s.pods("") {
		for i, template := range templateOf(pod) {
			has := sizesOf(pod)[i]
			for _, only := range []func(size) size{cpuOf, memoryOf} {
				// A limit that the template lacks is a LimitRange's default.
				wanted := only(template)
				if wanted.Limits == (unit.Resources{}) {
					wanted.Limits = only(has).Limits
				}
				rescued := only(has).Requests.CPU == 0 && s.needsRescue(pod, i) && wanted.fits(has)
				if only(has) != wanted && !s.byHand[pod.UID] && !rescued && s.mayResize(pod, i, only(has), wanted) {
					return fmt.Errorf("a pod is not restored: %s has %s, and its template %s", pod.Name, has, template)
				}
			}
		}
	}
	return nil
}

func cpuOf(s size) size {
	return size{unit.Resources{CPU: s.Requests.CPU}, unit.Resources{CPU: s.Limits.CPU}}
}

func memoryOf(s size) size { return s.minus(cpuOf(s)) }

// needsRescue says that the container has run short of memory, or is close to its template's limit.
func (s *side) needsRescue(pod *corev1.Pod, i int) bool {
	w, limit := s.world.workload(pod.Labels["app"]), templateOf(pod)[i].Limits.Memory
	return i == 0 && s.ranShort[w.name] || limit > 0 && w.containers[i].uses.Memory > limit/4*3
}

// mayResize asks the node and the API server.
func (s *side) mayResize(pod *corev1.Pod, i int, from, to size) bool {
	if node := pod.Spec.NodeName; node != "" && !to.fits(from) {
		taken := to.minus(from)
		for _, other := range s.pods("") {
			if other.Spec.NodeName == node {
				taken = taken.plus(s.reserved(other))
			}
		}
		if !taken.fits(s.holds(node)) {
			return false
		}
	}
	sizes := sizesOf(pod)
	sizes[i] = sizes[i].minus(from).plus(to)
	return s.takesResize(pod, sizes)
}

// takesResize says that the API server passes a resize as it is. A LimitRange that is newer than the pod may refuse it,
// or add a limit that can never be removed.
func (s *side) takesResize(pod *corev1.Pod, to []size) bool {
	wanted := pod.DeepCopy()
	wanted.ResourceVersion = ""
	for i := range to {
		wanted.Spec.Containers[i].Resources = to[i].requirements()
	}
	taken, err := s.Client.CoreV1().Pods(s.name).UpdateResize(s.ctx, pod.Name, wanted, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	return !isRefusal(err) && (err != nil || slices.Equal(sizesOf(taken), to))
}

// reserved is what the scheduler and quotas count.
func (s *side) reserved(pod *corev1.Pod) size {
	if p := s.running[pod.UID]; p != nil {
		return sum(sizesOf(pod)).larger(sum(p.allocated)).larger(sum(p.enforced))
	}
	return sum(sizesOf(pod))
}

// unraised is what a pod would take without snug's raises. A running pod keeps the limit of its rescue, and with it
// a request that must be equal. So does a pod keep all that a newer LimitRange does not let it give back.
func (s *side) unraised(pod *corev1.Pod) size {
	sizes := sizesOf(pod)
	for i, has := range sizes {
		bound := templateOf(pod)[i]
		if s.running[pod.UID] != nil && s.needsRescue(pod, i) {
			if bound.Limits.Memory = 0; pod.Status.QOSClass == corev1.PodQOSGuaranteed {
				bound.Requests.Memory = 0
			}
		}
		sizes[i] = has.atMost(bound)
	}
	if s.byHand[pod.UID] || s.world.limitRange != "" && !slices.Equal(sizes, sizesOf(pod)) && !s.takesResize(pod, sizes) {
		return s.reserved(pod)
	}
	return sum(sizes)
}

// upToDate returns the running pods of the workload's present template.
func (s *side) upToDate(w workload) []*corev1.Pod {
	return slices.DeleteFunc(s.pods(w.name), func(pod *corev1.Pod) bool {
		return s.running[pod.UID] == nil || pod.Spec.Containers[0].Image != w.image || templateOf(pod)[0] != w.containers[0].size
	})
}

func (s *side) replicas(w workload) int {
	if deployment, err := s.deploymentCache.Deployments(s.name).Get(w.name); err == nil && w.hpa {
		return int(*deployment.Spec.Replicas)
	}
	return w.replicas
}

// wouldHaveRoom says that the workload's next pod would start, if snug had raised no pod. That is one which is Pending,
// or else a new one of this size.
func (s *side) wouldHaveRoom(w workload, next size) bool {
	var all size
	var pending *corev1.Pod
	onNode := map[string]size{}
	for _, pod := range s.pods("") {
		takes, node := s.unraised(pod), pod.Spec.NodeName
		all, onNode[node] = all.plus(takes), onNode[node].plus(takes)
		if pod.Labels["app"] == w.name && node == "" {
			pending, next = pod, takes
		}
	}
	if pending == nil {
		return all.plus(next).fits(s.world.quota) && s.limitRangeAdmits(w)
	}
	for i := range s.world.nodes {
		if node := s.nodeName(i); onNode[node].plus(next).fits(s.holds(node)) && (w.kind != "DaemonSet" || node == nodeOfDaemon(pending)) {
			return true
		}
	}
	return false
}

func nodeOfDaemon(pod *corev1.Pod) string {
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}

// limitRangeAdmits tries a pod with no owner, which snug leaves alone. The twin's may be older than the LimitRange.
func (s *side) limitRangeAdmits(w workload) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}
	for _, c := range w.containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: c.name, Image: w.image, Resources: c.requirements()})
	}
	_, err := s.Client.CoreV1().Pods(s.name).Create(s.ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return !isRefusal(err) || strings.Contains(err.Error(), "exceeded quota")
}
