package fleet

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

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
	meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: labels}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	replicas := new(int32(w.Replicas))
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	for _, c := range w.Containers {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{
			Name:      c.Name,
			Image:     "example.com/" + c.Name + ":1",
			Resources: corev1.ResourceRequirements{Requests: cluster.ResourceList(c.Requests), Limits: cluster.ResourceList(c.Limits)},
		})
	}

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
		meta.Name = w.owner().GetName()
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind(w.Kind))}
		set := appsv1.ReplicaSetSpec{Replicas: replicas, Selector: selector, Template: template}
		_, err = apps.ReplicaSets(w.Namespace).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: set}, options)
		return err
	}
	return fmt.Errorf("the fleet has no kind %q", w.Kind)
}
