package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube/capacity"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
)

// recordRoom is what a pod's annotations must have left for the webhook's.
const recordRoom = 32 << 10

// size returns the pod as it should be, or nil to leave it. An error says why it does not get all of its advice.
func (w *Webhook) size(ctx context.Context, pod *corev1.Pod, dryRun bool) (*corev1.Pod, error) {
	if target.IsExempt(pod) {
		return nil, nil
	}
	if err := w.Ready(); err != nil || w.pause.State().On {
		return nil, err
	}
	e, err := w.workloadOf(ctx, pod)
	switch {
	case errors.Is(err, owner.ErrNoWorkload):
		return nil, nil
	case err != nil:
		return nil, err
	case len(e.Notes) > 0: // only the aggregator is sure to know the last good policy
		return nil, errors.New(e.Notes[0])
	case !e.Resizes():
		return nil, nil
	case annotationsSize(pod) > validation.TotalAnnotationSizeLimitB-recordRoom:
		return nil, errors.New("its annotations have no room for its original size")
	}
	result := target.Size(w.factsOf(ctx, e, pod))
	if w.isContested(ctx, e, pod, result.Changed() && !dryRun) {
		return nil, errors.New(target.Contested)
	}
	var obstacles []error
	for _, o := range result.Obstacles {
		if obstacles = append(obstacles, errors.New(o.Message)); o.Kind == target.Capped && !dryRun {
			w.events.Send(event.OnWorkload(e.Workload), event.ResizeCapped, "A new pod gets less than its advice. %s", o.Message)
		}
	}
	return result.Pod, errors.Join(obstacles...)
}

func (w *Webhook) workloadOf(ctx context.Context, pod *corev1.Pod) (catalog.Entry, error) {
	ref, err := owner.OfPod(pod, w.config.Groups).Workload(ctx, w.owners.parentOf)
	if err != nil {
		return catalog.Entry{}, err
	}
	// A custom kind is listed only once it has been asked for, and that takes a moment.
	var e catalog.Entry
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		e = w.catalog.Lookup(ref)
		return e.Known, nil
	}) != nil {
		return e, fmt.Errorf("the kind %s is not listed yet", ref.Kind)
	}
	return e, nil
}

func (w *Webhook) factsOf(ctx context.Context, e catalog.Entry, pod *corev1.Pod) target.Facts {
	f := e.Facts(w.adviceFor(e), time.Now())
	f.Pod, f.New, f.Install, f.Remembered = pod, true, w.config.Install, target.RememberedIn(f.Advice.Resizing)
	if w.capacity.Fill(&f, nodeOf(pod)); f.Node != nil && len(f.Advice.Containers) > 0 {
		f.Neighbors, _ = capacity.PodsOn(ctx, w.clients.Typed, f.Node.Name) // without them, no request is raised
	}
	return f
}

func annotationsSize(pod *corev1.Pod) (size int) {
	for key, value := range pod.Annotations {
		size += len(key) + len(value)
	}
	return size
}

// nodeOf is the node that the DaemonSet controller has made a pod for, or "".
func nodeOf(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}
