package owner

import (
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// RevisionOf names the object that keeps the template which a pod was made from. It is zero if there is none.
func RevisionOf(pod *corev1.Pod) workload.Ref {
	ref, hash := Of(pod), pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	switch {
	case ref.GroupKind() == workload.ReplicaSet:
		return ref
	case ref.Group != appsv1.GroupName || hash == "":
		return workload.Ref{}
	case ref.Kind == "DaemonSet": // a StatefulSet's label has the whole name
		hash = ref.Name + "-" + hash
	}
	ref.Kind, ref.Name = "ControllerRevision", hash
	return ref
}

// TemplateIn reads the template of what RevisionOf has named.
func TemplateIn(ctx context.Context, client kubernetes.Interface, revision workload.Ref) (*workload.Workload, error) {
	var err error
	set := new(appsv1.ReplicaSet)
	if revision.GroupKind() == workload.ReplicaSet {
		set, err = client.AppsV1().ReplicaSets(revision.Namespace).Get(ctx, revision.Name, metav1.GetOptions{})
	} else {
		var found *appsv1.ControllerRevision
		if found, err = client.AppsV1().ControllerRevisions(revision.Namespace).Get(ctx, revision.Name, metav1.GetOptions{}); err == nil {
			err = json.Unmarshal(found.Data.Raw, set) // both have it at spec.template
		}
	}
	if err != nil {
		return nil, err
	}
	return workload.FromPod(&corev1.Pod{Spec: set.Spec.Template.Spec}), nil
}
