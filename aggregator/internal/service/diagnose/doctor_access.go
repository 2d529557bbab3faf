package diagnose

import (
	"context"
	"fmt"
	"path"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// checkAdmission asks for an agent's pod in a dry run, so that it hears every policy, and not only a namespace's label.
func (x *Examination) checkAdmission(ctx context.Context) (string, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "snug-agent-", Labels: map[string]string{"app.kubernetes.io/name": "snug"}}, Spec: likeAnAgent()}
	if x.Installed {
		pod.Labels, pod.Annotations, pod.Spec = x.agent.Spec.Template.Labels, x.agent.Spec.Template.Annotations, x.agent.Spec.Template.Spec
	}
	namespace, standIn := x.Namespace, ""
	if _, err := x.clients.Typed.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		namespace, standIn = metav1.NamespaceDefault, " (tried in namespace default, since "+x.Namespace+" does not exist yet)"
	}
	if allowed, err := x.may(ctx, authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Namespace: namespace}); err != nil || !allowed {
		return "not checked, since you may not create pods", err
	}
	_, err := x.clients.Typed.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return "an agent is admitted" + standIn, nil
	}
	if !kube.IsRefusal(err) {
		return "", err
	}
	_, refusal, cut := strings.Cut(err.Error(), " is forbidden: ")
	if !cut {
		refusal = err.Error()
	}
	remedy := "Exempt the namespace " + x.Namespace + " from that policy. The agent needs a read-only hostPath, and for eBPF root with CAP_BPF and CAP_PERFMON."
	if standard, _, _ := strings.Cut(refusal, ": "); strings.HasPrefix(standard, "violates PodSecurity") {
		refusal = "it " + standard
		remedy = fmt.Sprintf("It mounts the node's cgroups. Once the namespace exists, run "+
			"`kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged`.", x.Namespace)
	} else if strings.Contains(refusal, "GKE Warden") {
		remedy = autopilotRemedy
	}
	x.find(true, fmt.Sprintf("An agent's pod is refused: %.400s", refusal), remedy)
	return "an agent is refused" + standIn, nil
}

// likeAnAgent has what policies object to in the chart's agent.
func likeAnAgent() corev1.PodSpec {
	return corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(0)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		Volumes:         []corev1.Volume{{Name: "cgroup", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/sys/fs/cgroup"}}}},
		Containers: []corev1.Container{{
			Name: "agent", Image: "snug:doctor", VolumeMounts: []corev1.VolumeMount{{Name: "cgroup", MountPath: "/host/cgroup", ReadOnly: true}},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("48Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("192Mi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"BPF", "PERFMON"}},
			},
		}},
	}
}

func (x *Examination) may(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	review, err := x.clients.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// checkRights is about what an install needs, and after one about what the CLI needs.
func (x *Examination) checkRights(ctx context.Context) (string, error) {
	const rbac = "rbac.authorization.k8s.io"
	purpose, remedy := "install snug", "Have an administrator of the cluster install the chart."
	rights := []authorizationv1.ResourceAttributes{
		{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}, {Group: "scheduling.k8s.io", Resource: "priorityclasses"},
		{Group: rbac, Resource: "clusterroles"}, {Group: rbac, Resource: "clusterrolebindings"},
		{Group: "apps", Resource: "daemonsets", Namespace: x.Namespace}, {Group: "apps", Resource: "deployments", Namespace: x.Namespace},
	}
	if x.Installed {
		purpose, remedy = "read from the aggregator", "`snug status` and the history in `explain` and `ui` need that right. `snug get` and `apply` do not."
		rights = []authorizationv1.ResourceAttributes{{Resource: "pods", Subresource: "portforward", Namespace: x.Namespace}}
	}
	var lacking []string
	for _, right := range rights {
		right.Verb = "create"
		if allowed, err := x.may(ctx, right); err != nil {
			return "", err
		} else if !allowed {
			lacking = append(lacking, path.Join(right.Resource, right.Subresource))
		}
	}
	if len(lacking) == 0 {
		return "enough to " + purpose, nil
	}
	x.find(!x.Installed, "You may not create "+strings.Join(lacking, ", "), remedy)
	x.aggregator = nil
	return "not enough to " + purpose, nil
}
