package resize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
)

// send asks for a resize. The kubelet has yet to answer.
func (r *Resizer) send(ctx context.Context, a update.Advice, key podKey, c change, patch []byte) error {
	_, err := r.clients.Typed.CoreV1().Pods(c.pod.Namespace).
		Patch(ctx, c.pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager}, "resize")
	switch now := r.clock.Now(); {
	case err == nil:
		r.edit(key, func(state *podState) {
			// The next report or two may still have the old size.
			state.rest, state.restUntil, state.asked, state.awaited = 0, now.Add(2*state.window), now, c.messages
		})
		r.readAgain(key, now, time.Minute)
	case isMissingSubresource(err):
		r.mu.Lock()
		r.unsupportedUntil = now.Add(longestRest)
		r.mu.Unlock()
		r.events.Send(event.OnWorkload(a.Workload), event.ResizeUnsupported,
			"This cluster cannot resize pods in place, which needs Kubernetes 1.33. Advice goes on, and resizing is tried again in an hour.")
	case isRefusal(err):
		return err
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("resize pod %s/%s: %w", c.pod.Namespace, c.pod.Name, err)
	}
	return nil
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// patchOf leads from one pod's resources to another's. It is nil if they are the same.
func patchOf(from, to *corev1.Pod) []byte {
	spec := map[string]any{}
	for list, both := range map[string][2][]corev1.Container{
		"initContainers": {from.Spec.InitContainers, to.Spec.InitContainers}, "containers": {from.Spec.Containers, to.Spec.Containers},
	} {
		var changed []any
		for i, c := range both[1] {
			if !equality.Semantic.DeepEqual(c.Resources, both[0][i].Resources) {
				changed = append(changed, map[string]any{"name": c.Name, "resources": c.Resources})
				spec[list] = changed
			}
		}
	}
	if !equality.Semantic.DeepEqual(from.Spec.Resources, to.Spec.Resources) {
		spec["resources"] = to.Spec.Resources
	}
	if len(spec) == 0 {
		return nil
	}
	patch, _ := json.Marshal(map[string]any{"spec": spec}) // names and quantities always encode
	return patch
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
