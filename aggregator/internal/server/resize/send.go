package resize

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
)

// send asks for a planned resize, and tells what came of it.
func (r *Resizer) send(ctx context.Context, a update.Advice, key podKey, pod *corev1.Pod, planned plan.Plan, wanted change) error {
	_, err := r.clients.Typed.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.StrategicMergePatchType, planned.Patch(), metav1.PatchOptions{FieldManager: kube.FieldManager}, "resize")
	switch {
	case err == nil:
		r.resized(key, pod, planned, wanted)
	case isMissingSubresource(err):
		r.mu.Lock()
		r.unsupportedUntil = r.clock.Now().Add(longestRest)
		r.mu.Unlock()
		r.events.Send(event.OnWorkload(a.Workload), event.ResizeUnsupported,
			"This cluster cannot resize pods in place, which needs Kubernetes 1.33. Advice goes on, and resizing is tried again in an hour.")
	case apierrors.IsNotFound(err):
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err):
		r.obstacle(key, referenceTo(pod), event.ResizeRefused, "The API server refused to resize the pod: "+err.Error())
	default:
		return fmt.Errorf("resize pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// isMissingSubresource tells a route that is not served from a pod that is gone, whose error names it.
func isMissingSubresource(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) &&
		(apierrors.IsUnexpectedServerError(err) || status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}

func (r *Resizer) isUnsupported() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clock.Now().Before(r.unsupportedUntil)
}

func (r *Resizer) resized(key podKey, pod *corev1.Pod, planned plan.Plan, wanted change) {
	r.resizes.Inc()
	r.edit(key, func(state *podState) {
		// The next report or two may still have the old size.
		state.rest, state.restUntil = 0, r.clock.Now().Add(2*state.window)
	})
	for _, c := range planned.Containers {
		if c.Changed() {
			r.events.Send(referenceTo(pod), event.Resized, "Container %s is resized %s: %s.", c.Name, wanted.why[c.Name], moves(c))
		}
	}
}

func moves(c plan.Container) string {
	var all []string
	move := func(what string, from, to fmt.Stringer) {
		if from != to {
			all = append(all, fmt.Sprintf("%s %s to %s", what, from, to))
		}
	}
	move("CPU request", c.Before.Requests.CPU, c.After.Requests.CPU)
	move("CPU limit", c.Before.Limits.CPU, c.After.Limits.CPU)
	move("memory request", c.Before.Requests.Memory, c.After.Requests.Memory)
	move("memory limit", c.Before.Limits.Memory, c.After.Limits.Memory)
	return strings.Join(all, ", ")
}
