package packing

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// over decodes YAML fields over an object.
func over[T any](object *T, fields ...string) *T {
	for _, f := range fields {
		if err := yaml.UnmarshalStrict([]byte("{"+f+"}"), object); err != nil {
			panic(fmt.Sprint(f, ": ", err))
		}
	}
	return object
}

// list reads "cpu=1,memory=1Gi".
func list(text string) corev1.ResourceList {
	l := corev1.ResourceList{}
	for pair := range strings.SplitSeq(text, ",") {
		if name, quantity, ok := strings.Cut(pair, "="); ok {
			l[corev1.ResourceName(name)] = resource.MustParse(quantity)
		}
	}
	return l
}

// aNode has 4 cores and 16Gi.
func aNode(name string, fields ...string) *corev1.Node {
	return over(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"host": name}},
		Status:     corev1.NodeStatus{Allocatable: list("cpu=4,memory=16Gi,pods=110")},
	}, fields...)
}

// aKeptNode is there to take pods.
func aKeptNode(name string, fields ...string) *corev1.Node {
	return over(aNode(name, fields...), `metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}`)
}

// aPod belongs to a ReplicaSet, and has its name up to the first dash as the label app.
func aPod(name, node, requests string, fields ...string) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	return over(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: name, Labels: map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, UID: "1", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{
			{Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Requests: list(requests)}},
		}},
	}, fields...)
}

type advised struct {
	*corev1.Pod
	requests string
}

// clusterOf adds objects in the order given, but pods last.
func clusterOf(objects ...any) *Cluster {
	c := NewCluster(now)
	for _, object := range objects {
		switch o := object.(type) {
		case *corev1.Node:
			c.AddNode(o)
		case *storagev1.CSINode:
			c.AddCSINode(o)
		case *corev1.Namespace:
			c.AddNamespace(o)
		case *policyv1.PodDisruptionBudget:
			c.AddBudget(o)
		case *corev1.PersistentVolume:
			c.AddVolume(o)
		case *corev1.PersistentVolumeClaim:
			c.AddClaim(o)
		}
	}
	for _, object := range objects {
		switch o := object.(type) {
		case *corev1.Pod:
			c.AddPod(o, nil)
		case advised:
			c.AddPod(o.Pod, Advice{"app": list(o.requests)})
		}
	}
	return c
}

func planOf(objects ...any) *Consolidation {
	return clusterOf(objects...).Consolidate(Options{Scoring: DefaultScoring()})
}

func nodeIn(t *testing.T, plan *Consolidation, name string) Node {
	t.Helper()
	for _, n := range plan.Nodes {
		if n.Name == name {
			return n
		}
	}
	require.FailNow(t, "the plan has no node "+name)
	return Node{}
}
