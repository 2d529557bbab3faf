package fleet

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// Create puts the workloads in an API server, with their namespaces and each
// Deployment's ReplicaSet. It makes no pods or nodes.
func (f *Fleet) Create(ctx context.Context, client kubernetes.Interface) error {
	made := map[string]bool{}
	for _, w := range f.Workloads {
		if made[w.Namespace] {
			continue
		}
		made[w.Namespace] = true
		_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create namespace %s: %w", w.Namespace, err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, w := range f.Workloads {
		group.Go(func() error {
			if err := w.create(ctx, client); err != nil {
				return fmt.Errorf("create %s %s/%s: %w", w.Kind, w.Namespace, w.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (w *Workload) create(ctx context.Context, client kubernetes.Interface) error {
	labels := map[string]string{"app": w.Name}
	meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: labels, Annotations: w.Annotations}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	replicas := new(int32(w.Replicas))
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: w.podSpec()}

	apps, options := client.AppsV1(), metav1.CreateOptions{}
	switch w.Kind {
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template}
		_, err := apps.StatefulSets(w.Namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec}, options)
		return err
	case "DaemonSet":
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		_, err := apps.DaemonSets(w.Namespace).Create(ctx, &appsv1.DaemonSet{ObjectMeta: meta, Spec: spec}, options)
		return err
	case "Deployment":
		spec := appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template}
		deployment, err := apps.Deployments(w.Namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: spec}, options)
		if err != nil {
			return err
		}
		return w.createReplicaSet(ctx, client, deployment, 0)
	}
	return fmt.Errorf("the fleet has no kind %q", w.Kind)
}

func (w *Workload) createReplicaSet(ctx context.Context, client kubernetes.Interface, of *appsv1.Deployment, revision int) error {
	_, err := client.AppsV1().ReplicaSets(w.Namespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: w.owner(revision).GetName(), Labels: of.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(of, appsv1.SchemeGroupVersion.WithKind(w.Kind))},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: of.Spec.Replicas, Selector: of.Spec.Selector, Template: of.Spec.Template},
	}, metav1.CreateOptions{})
	return err
}

func (w *Workload) podSpec() (spec corev1.PodSpec) {
	for _, c := range w.Containers {
		spec.Containers = append(spec.Containers, corev1.Container{
			Name:      c.Name,
			Image:     "example.com/" + c.Name + ":1",
			Resources: corev1.ResourceRequirements{Requests: cluster.ResourceList(c.Requests), Limits: cluster.ResourceList(c.Limits)},
		})
	}
	return spec
}

// Object is the pod as the API server has it, on a node or on none.
func (p Pod) Object(node string) *corev1.Pod {
	w, owner := p.Workload, p.Workload.owner(p.Revision)
	pod := &corev1.Pod{Spec: w.podSpec(), ObjectMeta: metav1.ObjectMeta{
		Namespace: w.Namespace, Name: p.Name, Labels: map[string]string{"app": w.Name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: owner.GetApiVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: "owner", Controller: new(true)}},
	}}
	pod.Spec.NodeName = node
	return pod
}

// CreateNodes puts the nodes in an API server, in four pools.
func (f *Fleet) CreateNodes(ctx context.Context, client kubernetes.Interface) error {
	room := cluster.ResourceList(unit.Resources{CPU: 48 * unit.Core, Memory: 128 * unit.Gi})
	room[corev1.ResourcePods] = resource.MustParse("110")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i, node := range f.Nodes {
		group.Go(func() error {
			_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{
					corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: "large",
					corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3), "karpenter.sh/nodepool": fmt.Sprint("pool-", i%4),
				}},
				Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
			}, metav1.CreateOptions{})
			return err
		})
	}
	return group.Wait()
}

// CreatePods puts the pods in an API server, each on its node. They stay Pending, unless running is true.
func (f *Fleet) CreatePods(ctx context.Context, client kubernetes.Interface, running bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, node := range f.Nodes {
		for _, pod := range node.Pods {
			group.Go(func() error {
				pods := client.CoreV1().Pods(pod.Workload.Namespace)
				object, err := pods.Create(ctx, pod.Object(node.Name), metav1.CreateOptions{})
				if err == nil && running {
					object.Status.Phase = corev1.PodRunning
					_, err = pods.UpdateStatus(ctx, object, metav1.UpdateOptions{})
				}
				return err
			})
		}
	}
	return group.Wait()
}
