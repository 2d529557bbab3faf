package chart

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func TestNoAgentIsSentWhereItCannotRun(t *testing.T) {
	const pools = `--set-json=agent.affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
		{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}, {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["b"]}]}]}}}`
	for _, args := range [][]string{nil, {pools}} {
		affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: agentPod(t, render(t, args...)).Spec})
		for label, want := range map[string]bool{
			"pool=a": true, "pool=b": true, "pool=c": args == nil, "eks.amazonaws.com/compute-type=ec2": true,
			"kubernetes.io/os=windows": false, "type=virtual-kubelet": false, "eks.amazonaws.com/compute-type=fargate": false,
			"node.kubernetes.io/instance-type=eklet": false,
		} {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"kubernetes.io/os": "linux", "pool": "b"}}}
			key, value, _ := strings.Cut(label, "=")
			node.Labels[key] = value
			matches, err := affinity.Match(node)
			require.NoError(t, err)
			assert.Equal(t, want, matches, label)
		}
	}
}

func TestTheAgentHasAPriorityThatGKEAdmits(t *testing.T) {
	manifest := render(t)
	assert.Equal(t, all[schedulingv1.PriorityClass](t, manifest, "PriorityClass")[0].Name, agentPod(t, manifest).Spec.PriorityClassName)
	assert.NotContains(t, manifest, "ResourceQuota")

	manifest = render(t, "--set=agent.priorityClassName=system-node-critical")
	assert.Equal(t, []string{"system-node-critical"}, all[corev1.ResourceQuota](t, manifest, "ResourceQuota")[0].Spec.ScopeSelector.MatchExpressions[0].Values)
	assert.NotContains(t, manifest, "snug-non-preempting-agent")

	assert.NotContains(t, strings.ToLower(render(t, "--set=agent.createPriorityClass=false")), "priorityclass")
}

func TestTheAgentsSecurityContextIsAValue(t *testing.T) {
	context := agentPod(t, render(t, "--set=agent.securityContext.seLinuxOptions.type=super_t,agent.securityContext.readOnlyRootFilesystem=false")).
		Spec.Containers[0].SecurityContext
	assert.Equal(t, "super_t", context.SELinuxOptions.Type)
	assert.False(t, *context.ReadOnlyRootFilesystem)
	assert.Len(t, context.Capabilities.Add, 2, "the rest stays")
}

// scc has each field that the chart may set. OpenShift's own types would be a dependency for one test.
type scc struct {
	metav1.PartialObjectMetadata
	AllowHostDirVolumePlugin, AllowHostIPC, AllowHostNetwork, AllowHostPID, AllowHostPorts bool
	AllowPrivilegedContainer, AllowPrivilegeEscalation, ReadOnlyRootFilesystem             bool
	AllowedCapabilities, RequiredDropCapabilities                                          []corev1.Capability
	RunAsUser, SELinuxContext, FSGroup, SupplementalGroups                                 struct {
		Type           string
		UID            *int64
		SELinuxOptions *corev1.SELinuxOptions
	}
	SeccompProfiles, Volumes []string
}

func TestOpenShift(t *testing.T) {
	const detected = "--api-versions=security.openshift.io/v1"
	for _, args := range [][]string{{detected}, {"--set=platform.openShift=true,agent.ebpf=false"}} {
		manifest := render(t, append(args, "--set=webhook.enabled=true")...)
		allows, pod := all[scc](t, manifest, "SecurityContextConstraints")[0], agentPod(t, manifest).Spec
		asks := pod.Containers[0].SecurityContext
		assert.ElementsMatch(t, asks.Capabilities.Add, allows.AllowedCapabilities)
		assert.Equal(t, pod.SecurityContext.RunAsUser, allows.RunAsUser.UID)
		assert.Equal(t, []string{"spc_t", "spc_t"}, []string{asks.SELinuxOptions.Type, allows.SELinuxContext.SELinuxOptions.Type})
		assert.False(t, allows.AllowHostIPC || allows.AllowHostNetwork || allows.AllowHostPID || allows.AllowPrivilegedContainer || allows.AllowPrivilegeEscalation)
		assert.Equal(t, 1, strings.Count(manifest, "resourceNames: ["+allows.Name+"], verbs: [use]"))

		for _, deployment := range all[appsv1.Deployment](t, manifest, "Deployment") {
			ids := deployment.Spec.Template.Spec.SecurityContext
			assert.Equal(t, []*int64{nil, nil, nil}, []*int64{ids.RunAsUser, ids.RunAsGroup, ids.FSGroup}, deployment.Name)
			assert.True(t, *ids.RunAsNonRoot)
		}
	}
	assert.EqualValues(t, 1000680000, *aggregatorPod(t, render(t, detected, "--set=aggregator.podSecurityContext.runAsUser=1000680000")).Spec.SecurityContext.RunAsUser)
	assert.Equal(t, render(t), render(t, detected, "--set=platform.openShift=false"))
}

func TestAutopilotIsRefusedWithTheReason(t *testing.T) {
	c := cluster.New(t)
	require.NoError(t, c.Apply(t.Context(), `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: allowlists.auto.gke.io},
  spec: {group: auto.gke.io, scope: Cluster, names: {kind: Allowlist, plural: allowlists},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`))
	require.NoError(t, c.Apply(t.Context(), "{apiVersion: v1, kind: Node, metadata: {name: gke-standard}}"))
	install := func(flags ...string) error {
		_, err := helm(t, "helm", append([]string{"install", "snug", chart, "--kubeconfig", c.Kubeconfig, "--dry-run=server", "--set=crane.objects=false"}, flags...)...)
		return err
	}
	_, err := c.Kubectl(t.Context(), "", "wait", "--for=condition=Established", "--timeout=3m", "crd/allowlists.auto.gke.io")
	require.NoError(t, cmp.Or(err, install()))

	require.NoError(t, c.Apply(t.Context(), "{apiVersion: v1, kind: Node, metadata: {name: gk3-autopilot}}"))
	assert.ErrorContains(t, install(), "use a Standard cluster")
	assert.NoError(t, install("--set=platform.refuseAutopilot=false"))
}

func TestSizeForNodes(t *testing.T) {
	size := func(nodes int) string {
		r := aggregatorPod(t, render(t, fmt.Sprintf("--set=aggregator.sizeForNodes=%d,aggregator.resources.limits.cpu=4", nodes))).Spec.Containers[0].Resources
		return fmt.Sprint(r.Requests.Cpu(), r.Requests.Memory(), r.Limits.Cpu(), r.Limits.Memory())
	}
	assert.Equal(t, []string{"50m 192Mi 4 2Gi", "50m 192Mi 4 1Gi", "100m 437Mi 4 1Gi", "250m 906Mi 4 1450Mi"}, []string{size(0), size(250), size(2000), size(5000)})
}

func TestAnUpgradeFromTheReleaseKeepsTheUsersValues(t *testing.T) {
	if tools.Run("git", "-C", tools.Repo(), "cat-file", "-e", tools.LastRelease) != nil {
		cluster.Unavailable(t, "this copy of the project has no commit "+tools.LastRelease)
	}
	released := t.TempDir()
	require.NoError(t, tools.Run("sh", "-ec", `git -C "$1" archive "$2:deploy/helm/snug" | tar -xC "$3"`, "-", tools.Repo(), tools.LastRelease, released))
	const features = "--set=webhook.enabled=true,workloadMetrics.enabled=true,grafanaDashboard.enabled=true,networkPolicy.enabled=true"
	for _, version := range helms {
		for _, flags := range [][]string{nil, {features}} {
			namespace, run := release(t, version)
			manifest := func() string {
				text, err := helm(t, version, "get", "manifest", "snug", "--kubeconfig", cluster.Shared(t).Kubeconfig, "--namespace", namespace)
				require.NoError(t, err)
				return text
			}
			run("install", "snug", released, "--set=config.warm-up=1h")
			run(append([]string{"upgrade", "snug", chart, "--reset-then-reuse-values"}, flags...)...)
			reused := manifest()
			run(append([]string{"upgrade", "snug", chart, "--reset-values", "--set=config.warm-up=1h"}, flags...)...)
			assert.Equal(t, manifest(), reused, "%s %v", version, flags)
			run("uninstall", "snug")
		}
	}
}

func TestTheAggregatorCanWriteToTmpAndThatKeepsNoNode(t *testing.T) {
	for _, flag := range []string{"persistence.enabled=true", "persistence.enabled=false", "nats.url=nats://nats:4222"} {
		pod := aggregatorPod(t, render(t, "--set=aggregator.podAnnotations.team=a,"+flag))
		assert.Contains(t, pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"}, flag)
		assert.Contains(t, pod.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}, flag)
		assert.Equal(t, map[string]string{"team": "a", "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp"}, pod.Annotations, flag)
	}
}
