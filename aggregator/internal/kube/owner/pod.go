package owner

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/podgroup"
	"github.com/snug-dev/snug/pkg/report"
)

// Pod is what a pod itself says of its workload. Either may be the zero Ref.
type Pod struct{ Controller, Group workload.Ref }

// OfPod reads a pod's metadata.
func OfPod(pod metav1.Object, rules podgroup.Rules) Pod {
	return Pod{Of(pod), workload.GroupRef(pod.GetNamespace(), rules.Name(podgroup.MarksOf(pod)))}
}

// OfReported is OfPod for a pod as an agent names it.
func OfReported(pod *report.Pod) Pod {
	owner := pod.GetOwner()
	return Pod{refTo(owner.GetApiVersion(), owner.GetKind(), pod.GetNamespace(), owner.GetName()), workload.GroupRef(pod.GetNamespace(), pod.GetGroup())}
}

// Workload is as Walk finds it, except that a pod's group goes before all but a built-in workload. So the custom
// objects that last for one run are never asked about.
func (p Pod) Workload(ctx context.Context, controller Lookup) (ref workload.Ref, err error) {
	if p.Group == (workload.Ref{}) {
		return Walk(ctx, p.Controller, controller)
	}
	if ref = p.Controller; ref.IsIntermediate() {
		if ref, err = controller(ctx, ref); err != nil && !apierrors.IsNotFound(err) {
			return workload.Ref{}, err
		}
	}
	if ref.IsBuiltIn() {
		return ref, nil
	}
	return p.Group, nil
}
