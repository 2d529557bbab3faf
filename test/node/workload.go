package node

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// A Workload is what Deploy creates.
type Workload struct {
	// Kind is Deployment (the default), StatefulSet, DaemonSet, CronJob, Job or Pod.
	Kind            string
	Namespace, Name string
	Annotations     map[string]string
	// Replicas is 1 by default.
	Replicas   int32
	Containers []Container
}

// A Container runs test/load.
type Container struct {
	// Name is "app" by default.
	Name             string
	Requests, Limits unit.Resources
	// Load is the steps, such as {"cpu=200m", "hold=100Mi"}.
	Load          []string
	Init, Sidecar bool
}

// Deploy does what the user and the controllers would: it creates a workload, its ReplicaSet or
// Job, and its pods on this node. It returns once their first containers have started.
func (n *Node) Deploy(ctx context.Context, w Workload) ([]*Pod, error) {
	w.Kind, w.Replicas = cmp.Or(w.Kind, "Deployment"), cmp.Or(w.Replicas, 1)
	template := w.template()
	owners, err := n.createOwners(ctx, w, template)
	if err != nil {
		return nil, fmt.Errorf("create %s %s: %w", w.Kind, w.Name, err)
	}
	var pods []*Pod
	for range w.Replicas {
		meta := metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: w.Name + "-", Labels: template.Labels, OwnerReferences: owners}
		pod, err := n.Run(ctx, &corev1.Pod{ObjectMeta: meta, Spec: template.Spec})
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

// Run creates a pod on this node, and returns once its first container has started.
func (n *Node) Run(ctx context.Context, spec *corev1.Pod) (*Pod, error) {
	spec = spec.DeepCopy()
	spec.Spec.NodeName = n.Name
	created, err := n.cluster.Client.CoreV1().Pods(spec.Namespace).Create(ctx, spec, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("create pod: %w", err)
	}
	pod := n.pod(created)
	_, err = pod.Load(ctx, pod.containers[0].name)
	return pod, err
}

func (w Workload) template() corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": w.Name}}}
	if w.Kind == "CronJob" || w.Kind == "Job" {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	for _, c := range w.Containers {
		container := corev1.Container{
			Name:      cmp.Or(c.Name, "app"),
			Image:     "load",
			Args:      c.Load,
			Resources: corev1.ResourceRequirements{Requests: cluster.ResourceList(c.Requests), Limits: cluster.ResourceList(c.Limits)},
		}
		if c.Sidecar {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		if c.Init || c.Sidecar {
			template.Spec.InitContainers = append(template.Spec.InitContainers, container)
		} else {
			template.Spec.Containers = append(template.Spec.Containers, container)
		}
	}
	return template
}

// createOwners returns the owner references for the workload's pods.
func (n *Node) createOwners(ctx context.Context, w Workload, template corev1.PodTemplateSpec) ([]metav1.OwnerReference, error) {
	apps, batch := n.cluster.Client.AppsV1(), n.cluster.Client.BatchV1()
	meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: template.Labels, Annotations: w.Annotations}
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	job := batchv1.JobSpec{Template: template}
	var options metav1.CreateOptions

	// own makes meta that of the next object down.
	own := func(version schema.GroupVersion, kind string) func(metav1.Object, error) error {
		return func(owner metav1.Object, err error) error {
			if err == nil {
				meta = metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: w.Name + "-", Labels: template.Labels,
					OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, version.WithKind(kind))}}
			}
			return err
		}
	}
	var err error
	switch w.Kind {
	case "Pod":
	case "Deployment":
		err = own(appsv1.SchemeGroupVersion, w.Kind)(apps.Deployments(w.Namespace).Create(ctx, &appsv1.Deployment{
			ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &w.Replicas, Selector: selector, Template: template}}, options))
		if err == nil {
			err = own(appsv1.SchemeGroupVersion, "ReplicaSet")(apps.ReplicaSets(w.Namespace).Create(ctx, &appsv1.ReplicaSet{
				ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &w.Replicas, Selector: selector, Template: template}}, options))
		}
	case "StatefulSet":
		err = own(appsv1.SchemeGroupVersion, w.Kind)(apps.StatefulSets(w.Namespace).Create(ctx, &appsv1.StatefulSet{
			ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: &w.Replicas, Selector: selector, Template: template}}, options))
	case "DaemonSet":
		err = own(appsv1.SchemeGroupVersion, w.Kind)(apps.DaemonSets(w.Namespace).Create(ctx, &appsv1.DaemonSet{
			ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}, options))
	case "CronJob":
		err = own(batchv1.SchemeGroupVersion, w.Kind)(batch.CronJobs(w.Namespace).Create(ctx, &batchv1.CronJob{
			ObjectMeta: meta, Spec: batchv1.CronJobSpec{Schedule: "@hourly", JobTemplate: batchv1.JobTemplateSpec{Spec: job}}}, options))
		fallthrough
	case "Job":
		if err == nil {
			err = own(batchv1.SchemeGroupVersion, "Job")(batch.Jobs(w.Namespace).Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: job}, options))
		}
	default:
		err = fmt.Errorf("unknown kind %q", w.Kind)
	}
	return meta.OwnerReferences, err
}
