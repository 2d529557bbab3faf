package catalog

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Revision tells whether a workload's own controller has had cause to delete pods.
type Revision struct {
	// Generation changes with the template and the replicas.
	Generation int64
	// RollingOut says that pods of an earlier template are left, or that the controller has yet to count them.
	RollingOut bool
}

func revisionOf(object runtime.Object) Revision {
	r := Revision{Generation: object.(metav1.Object).GetGeneration()}
	observed := r.Generation
	switch o := object.(type) {
	case *appsv1.Deployment:
		r.RollingOut, observed = o.Status.UpdatedReplicas < o.Status.Replicas, o.Status.ObservedGeneration
	case *appsv1.StatefulSet:
		r.RollingOut, observed = o.Status.UpdatedReplicas < o.Status.Replicas, o.Status.ObservedGeneration
	case *appsv1.DaemonSet:
		r.RollingOut, observed = o.Status.UpdatedNumberScheduled < o.Status.CurrentNumberScheduled, o.Status.ObservedGeneration
	}
	r.RollingOut = r.RollingOut || observed > 0 && observed < r.Generation
	return r
}
