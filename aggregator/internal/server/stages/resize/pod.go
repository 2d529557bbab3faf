package resize

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
)

const requestTimeout = 15 * time.Second

// A scope is how much of what is wanted a resize asks for. Each is tried when the one before is refused, so that
// nothing else can make a rescue fail.
type scope int

const (
	everything scope = iota
	raisesOnly
	memoryOnly
	limitsOnly
	nothingNew // it only takes back what the kubelet refused
	scopes
)

// resize brings one pod to its target. An error is worth a retry.
func (r *Resizer) resize(ctx context.Context, key podKey) error {
	turn := &r.turns[maphash.Comparable(r.seed, key)%uint64(len(r.turns))]
	turn.Lock()
	defer turn.Unlock()
	a, resizes := r.adviceFor(key.workload)
	if !resizes || r.isUnsupported() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pod, err := r.clients.Typed.CoreV1().Pods(key.workload.Namespace).Get(ctx, key.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("get pod %s/%s: %w", key.workload.Namespace, key.name, err)
	}
	// A node speaks only for its own pods, and for their own workloads.
	if pod.Spec.NodeName != key.node || !r.belongs(ctx, pod, key.workload) ||
		pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}

	r.learnInjected(a, pod)
	return r.ask(ctx, a, key, pod, r.hear(key, pod))
}

// ask sends the widest change that passes. The pod is as it was read, and from is what to plan from.
func (r *Resizer) ask(ctx context.Context, a update.Advice, key podKey, pod, from *corev1.Pod) error {
	var refusal error
	var refused []byte
	defer func() {
		if refusal != nil {
			r.obstacle(key, referenceTo(pod), event.ResizeRefused, explain(pod, refusal))
		}
	}()
	for s := range scopes {
		c, err := r.changeOf(a, key, pod, from, s)
		if refusal = cmp.Or(refusal, err); err != nil {
			continue
		}
		patch := patchOf(pod, c.pod)
		if patch == nil {
			r.backOff(key)
			return nil
		}
		if bytes.Equal(patch, refused) || c.lowers && !r.takePlace(a.Workload, key) {
			continue
		}
		if err = r.send(ctx, a, key, c, patch); !isRefusal(err) {
			return err
		}
		refusal, refused = cmp.Or(refusal, err), patch
	}
	return nil
}

func explain(pod *corev1.Pod, refusal error) string {
	switch {
	case !isRefusal(refusal):
		return "The pod is not resized as advised: " + refusal.Error() + "."
	case pod.Spec.Resources != nil && apierrors.IsInvalid(refusal):
		return "The pod has pod-level resources, which Kubernetes resizes from 1.36. Raise them in the template. The API server said: " + refusal.Error()
	}
	return "The API server refused to resize the pod: " + refusal.Error()
}

func (r *Resizer) belongs(ctx context.Context, pod *corev1.Pod, ref workload.Ref) bool {
	found, err := r.workloadOf(ctx, owner.Of(pod))
	return err == nil && found == ref
}

// learnInjected keeps what each container outside the template starts with, which its first resize would hide.
func (r *Resizer) learnInjected(a update.Advice, pod *corev1.Pod) {
	sized := target.SizedIn(pod)
	for c := range workload.ContainersOf(&pod.Spec) {
		original, known := sized[c.Name]
		if !known {
			original.ResourceRequirements = c.Resources
		}
		if a.Workload.Container(c.Name) == nil && (known || pod.Generation == 1 || r.stops.of(a.Workload.Ref).GetInjected()[c.Name] == nil) {
			r.stops.startsWith(a.Workload.Ref, c.Name, workload.RequirementsOf(original.ResourceRequirements), r.clock.Now())
		}
	}
}

func (r *Resizer) takePlace(w *workload.Workload, key podKey) bool {
	return r.pacer.take(key, w.Replicas, lowering{r.clock.Now(), soakWindows * cmp.Or(r.stateOf(key).window, time.Minute)})
}

func referenceTo(pod *corev1.Pod) *corev1.ObjectReference {
	return event.OnPod(pod.Namespace, pod.Name, pod.UID)
}
