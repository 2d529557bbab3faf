package change

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
)

// This file is for the workloads that are sized in a field of an operator's custom resource.

// asRunning returns the workload to plan for, and its pod spec. One with no template gets that of its running pods, as the
// advice tells of them, so that its change passes the same checks as any other.
func asRunning(item workloads.Item, spec *corev1.PodSpec) (*workload.Workload, *corev1.PodSpec) {
	if item.TemplatePath != nil || slices.ContainsFunc(item.Advice.Containers, func(a annotation.Container) bool { return a.Running == nil }) {
		return item.Workload, spec
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: item.Namespace, Name: item.Name}}
	for _, c := range item.Plan.Containers {
		container := corev1.Container{Name: c.Name}
		container.Resources, _ = c.Written()
		if c.Role == annotation.RoleSidecar {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		if c.Role == annotation.RoleApp {
			pod.Spec.Containers = append(pod.Spec.Containers, container)
		} else {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		}
	}
	w := *item.Workload
	w.Containers, w.TemplatePath, w.Replicas = workload.FromPod(pod).Containers, []string{}, int(math.Round(item.Pods()))
	return &w, &pod.Spec
}

// checkTemplate lets the change of a workload with no template go only into a checkout.
func (c *Change) checkTemplate() {
	const none = "%s %s has no pod template to change"
	switch item := c.Item; {
	case item.TemplatePath != nil || c.options.ToCheckout || !slices.ContainsFunc(c.Plan.Containers, func(c plan.Container) bool { return c.Advised }):
	case c.Plan.Changed():
		c.refuse("", none+"; %s", item.Kind, item.Name, c.ForOwner())
	default:
		c.refuse("", none+", and its pods are as advised", item.Kind, item.Name)
	}
}

// Operator names the object that the workload is made from, if it has an owner.
func (c *Change) Operator() string { return workloads.OperatorOf(c.Object) }

// Resource is the object that says how large the pods are: the workload's owner, or else the workload.
func (c *Change) Resource() workload.Ref {
	if owner := workload.MakerOf(c.Object); owner != nil {
		return workload.RefTo(owner.APIVersion, owner.Kind, c.Item.Namespace, owner.Name)
	}
	return c.Item.Ref
}

// ForOwner gives the numbers to put in that object, by their field where it is known.
func (c *Change) ForOwner() string {
	resource, or := c.Resource(), ""
	var sizes []string
	for _, container := range c.Plan.Containers {
		if !container.Changed() {
			continue
		}
		fields := workload.FieldsOf(resource, c.Item.Ref, container.Name)
		switch i := slices.IndexFunc(fields, func(f workload.Field) bool { return !f.IfSet }); {
		case i < 0:
			sizes = append(sizes, container.Name+": "+plan.Describe(container.After))
		case fields[i].Path != "":
			sizes = append(sizes, fields[i].Path+": "+plan.Describe(container.After))
			or = ", or in a checkout of its source, run `" + SourceCommand(c.Item.Ref, c.options) + "`"
		}
	}
	if sizes == nil {
		return "make the change in " + resource.Kind + " " + resource.Name
	}
	return "in " + resource.Kind + " " + resource.Name + ", set " + strings.Join(sizes, "; ") + or
}
