package commands

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/service/diagnose"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

// doctor waits for words, since admission learns of a change a moment late. Its output has each space once.
func (s *site) doctor(words string) (r result) {
	s.t.Helper()
	require.NoError(s.t, cluster.Await(s.t.Context(), func(context.Context) error {
		r = s.snug("doctor")
		if r.out = strings.Join(strings.Fields(r.out), " "); !strings.Contains(r.out, words) {
			return fmt.Errorf("it says %+v", r)
		}
		return nil
	}))
	return r
}

func TestDoctor(t *testing.T) {
	c := cluster.New(t) // it looks at every node
	s := &site{Cluster: c, t: t, namespace: c.Namespace(t), kubeconfig: c.Kubeconfig}
	node := func(name, labels, info string) {
		s.create(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {nodeInfo: {%s}}}", name, labels, info))
	}

	node("win", "kubernetes.io/os: windows", "")
	r := s.doctor("No node can run an agent")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.out, "There is no default StorageClass")

	node("rocket", "", "osImage: Bottlerocket OS 1.20, kernelVersion: 5.10.1-1.x86_64, architecture: amd64")
	require.NoError(t, c.Apply(t.Context(), `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks,
  metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`))
	r = s.doctor("1 of 2 nodes can run an agent")
	assert.Zero(t, r.code, r.out)
	assert.Regexp(t, `not installed.*agent is admitted.*default class is fast.*enough to install.*older than 5.11 on rocket.*SELinux.*spc_t.*not measurable on win`, r.out)
	assert.Contains(t, s.ok("doctor", "-n", "absent"), "tried in namespace default")

	assert.Contains(t, r.out, "VPAs: not installed")
	require.NoError(t, c.Apply(t.Context(), strings.NewReplacer("rollout", "verticalpodautoscaler", "Rollout", "VerticalPodAutoscaler", "example.com}",
		"autoscaling.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}", "example.com", "autoscaling.k8s.io").Replace(rolloutCRD)))
	s.kubectl("wait", "--for=condition=Established", "--timeout=3m", "crd/verticalpodautoscalers.autoscaling.k8s.io")
	for name, mode := range map[string]string{"web": "Recreate", "db": "'Off'"} {
		s.create(fmt.Sprintf(`{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: %s},
  spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}, updatePolicy: {updateMode: %s}}}`, name, mode))
	}
	assert.Contains(t, s.doctor("VPAs: active on 1 workload").out, "Note: A VerticalPodAutoscaler sizes the pods of deployment/web in "+s.namespace+" (VPA web)")

	node("gk3-pool-1", "", "")
	assert.Equal(t, 1, s.doctor("GKE Autopilot manages gk3-pool-1").code)

	s.kubectl("label", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=baseline")
	assert.Contains(t, s.doctor(`violates PodSecurity "baseline:latest"`).out, s.namespace+" pod-security.kubernetes.io/enforce=privileged")
	assert.Empty(t, s.kubectl("get", "pods", "-o=name"), "it changes nothing")

	s.user(`[{apiGroups: [apps], resources: [deployments, daemonsets], verbs: [list, create]}]`)
	assert.Regexp(t, `Fault: You may not create customresourcedefinitions, priorityclasses, clusterroles, clusterrolebindings Have.*Note: Nodes could not be checked`,
		s.doctor("not enough to install").out)
	s.kubeconfig = c.Kubeconfig

	notes, err := tools.Output(exec.Command(tools.Need(t, "helm"), "install", "snug", tools.Repo("deploy/helm/snug"), "--kubeconfig", c.Kubeconfig,
		"-n", s.namespace, "--set=crane.objects=false", "--skip-crds"))
	require.NoError(t, err)
	assert.Contains(t, notes, "NO AGENT CAN START YET")
	s.create(`{apiVersion: v1, kind: Pod, metadata: {name: snug-agent-a, labels: {app.kubernetes.io/name: snug}},
  spec: {nodeName: rocket, containers: [{name: agent, image: snug}]}}`)
	s.kubectl("patch", "pod/snug-agent-a", "--subresource=status", "-p",
		`{"status": {"containerStatuses": [{"name": "agent", "image": "snug:0.1.0", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}}`)
	r = s.doctor("snug: installed in namespace " + s.namespace)
	assert.Regexp(t, `violates PodSecurity.*claim snug-data is Pending.*cannot pull snug:0.1.0: snug-agent-a Set the chart's image.*does not answer`, r.out)
	assert.NotContains(t, r.out, "SELinux", "the agents tell for themselves")
	assert.Equal(t, s.namespace, decode[diagnose.Examination](t, s.snug("doctor", "--namespace=", "-o=json").out).Namespace, "it finds the release")
}
