package diagnose

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// defaultNodes is how many the chart's default resources suit.
const defaultNodes = 250

func (x *Examination) checkVersion(ctx context.Context) (string, error) {
	answer, err := x.clients.Typed.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err != nil {
		return "", err
	}
	var server struct{ GitVersion string }
	if err := json.Unmarshal(answer, &server); err != nil {
		return "", err
	}
	switch v := server.GitVersion; {
	case isBefore(v, 1, 27):
		x.find(true, "Kubernetes "+v+" is too old", "snug needs 1.27 or later.")
	case isBefore(v, 1, 33):
		x.find(false, "Kubernetes "+v+" cannot resize running pods", "That needs 1.33. Advice and `snug apply` work, and webhook.enabled=true sizes new pods.")
	case isBefore(v, 1, 34):
		x.find(false, "Kubernetes "+v+" cannot lower a running pod's memory limit", "That needs 1.34. Until then, a running pod keeps its limit in mode auto.")
	}
	return server.GitVersion, nil
}

func isBefore(text string, major, minor uint) bool {
	v, err := version.ParseGeneric(text)
	return err == nil && v.LessThan(version.MajorMinor(major, minor))
}

const autopilotRemedy = "Autopilot refuses the agent's mount of /sys/fs/cgroup, so snug could measure nothing. Use a Standard cluster."

var enforcesSELinux = regexp.MustCompile(`Bottlerocket|Red Hat|Fedora|CentOS|Rocky|AlmaLinux|Oracle Linux|SUSE Linux Micro`)

// nodeKinds are what a node's object shows. A forecast is left out once the agents can tell for themselves.
var nodeKinds = []struct {
	fault, forecast bool
	is              func(*corev1.Node) bool
	what, remedy    string
}{
	{
		fault: true, forecast: true, what: "GKE Autopilot manages", is: func(n *corev1.Node) bool { return strings.HasPrefix(n.Name, "gk3-") },
		remedy: autopilotRemedy,
	},
	{
		what: "snug has no image for the processors of", is: func(n *corev1.Node) bool {
			arch := n.Status.NodeInfo.Architecture
			return arch != "" && arch != "amd64" && arch != "arm64"
		},
		remedy: "It is built for amd64 and arm64. Keep the agent off the others with the chart's agent.affinity.",
	},
	{
		forecast: true, what: "Linux is older than 5.11 on", is: func(n *corev1.Node) bool { return isBefore(n.Status.NodeInfo.KernelVersion, 5, 11) },
		remedy: "eBPF may not work there. The agent then reads kill counters, and sees kills a little later.",
	},
	{
		forecast: true, what: "SELinux may be enforced on", is: func(n *corev1.Node) bool { return enforcesSELinux.MatchString(n.Status.NodeInfo.OSImage) },
		remedy: "The agent would poll, and do without eBPF. " + allowSELinux + " On OpenShift the chart does that itself.",
	},
}

func (x *Examination) checkNodes(ctx context.Context) (string, error) {
	var agentless []string
	names := make([][]string, len(nodeKinds))
	err := kube.Each(ctx, x.clients.Typed.CoreV1().Nodes().List, "", func(node *corev1.Node) error {
		x.nodes = append(x.nodes, metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, CreationTimestamp: node.CreationTimestamp},
		})
		if !takesAgent(node) {
			agentless = append(agentless, node.Name)
			return nil
		}
		for i, kind := range nodeKinds {
			if kind.is(node) && (!kind.forecast || !x.Installed) {
				names[i] = append(names[i], node.Name)
			}
		}
		return nil
	})
	if err != nil {
		x.nodes = nil
		return "", err
	}
	for i, kind := range nodeKinds {
		if len(names[i]) > 0 {
			x.find(kind.fault, kind.what+" "+format.Some(names[i]), kind.remedy)
		}
	}
	measurable := len(x.nodes) - len(agentless)
	if len(agentless) > 0 {
		x.Findings = append(x.Findings, notMeasurable(agentless))
	}
	if measurable == 0 {
		x.find(true, "No node can run an agent", "snug needs Linux nodes that are machines of their own.")
	}
	if measurable > defaultNodes && !x.Installed {
		x.find(false, fmt.Sprintf("The chart's default requests suit %d nodes", defaultNodes), fmt.Sprintf("Set aggregator.sizeForNodes=%d.", measurable))
	}
	return fmt.Sprintf("%d of %s can run an agent", measurable, format.Counted(len(x.nodes), "node")), nil
}

func (x *Examination) checkVPAs(ctx context.Context) (string, error) {
	// Without this, a user who lacks the right would be told so even where there is no such kind.
	if err := x.clients.Typed.Discovery().RESTClient().Get().AbsPath("/apis", kube.VPAResource.Group).Do(ctx).Error(); apierrors.IsNotFound(err) {
		return "not installed", nil
	}
	vpas, err := x.clients.ActiveVPAs(ctx, "")
	if err != nil || len(vpas) == 0 {
		return "none changes pods", err
	}
	var targets []string
	for ref, names := range vpas {
		targets = append(targets, fmt.Sprintf("%s in %s (VPA %s)", workloads.Name(ref), ref.Namespace, strings.Join(names, ", ")))
	}
	slices.Sort(targets)
	x.find(false, "A VerticalPodAutoscaler sizes the pods of "+format.Some(targets),
		"snug advises on them, but stands back from resizing them, and the VPA overrides what `snug apply` writes. To hand one to snug, set its updateMode to Off.")
	return "active on " + format.Counted(len(vpas), "workload"), nil
}

func (x *Examination) checkStorage(ctx context.Context) (string, error) {
	if x.Installed {
		return x.checkClaim(ctx)
	}
	classes, err := x.clients.Typed.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var names []string
	for _, class := range classes.Items {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			return "the default class is " + class.Name, nil
		}
		names = append(names, class.Name)
	}
	remedy := "Install a storage driver, or set persistence.existingClaim."
	if len(names) > 0 {
		remedy = "Set the chart's persistence.storageClass, such as to " + names[0] + "."
	}
	x.find(true, "There is no default StorageClass, so the aggregator would stay Pending",
		remedy+" With persistence.enabled=false or an outside NATS, none is needed.")
	return "no default class", nil
}

func (x *Examination) checkClaim(ctx context.Context) (string, error) {
	aggregator, err := x.clients.Typed.AppsV1().Deployments(x.Namespace).Get(ctx, "snug-aggregator", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, volume := range aggregator.Spec.Template.Spec.Volumes {
		if volume.EmptyDir != nil {
			x.find(false, "History ends with the aggregator's pod", "Set the chart's persistence.enabled=true to keep it.")
			return "none", nil
		}
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := x.clients.Typed.CoreV1().PersistentVolumeClaims(x.Namespace).Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if claim.Status.Phase != corev1.ClaimBound {
			remedy := fmt.Sprintf("`kubectl describe pvc -n %s %s` says what it waits for.", x.Namespace, claim.Name)
			if claim.Spec.StorageClassName == nil {
				remedy = "The cluster has no default StorageClass. Set the chart's persistence.storageClass, or persistence.enabled=false for a trial."
			}
			x.find(true, fmt.Sprintf("The claim %s is %s", claim.Name, claim.Status.Phase), remedy)
		}
		return fmt.Sprintf("claim %s is %s", claim.Name, claim.Status.Phase), nil
	}
	return "an outside NATS", nil
}
