package chart

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

func TestInstallingOnFullNodesEvictsNobody(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	// Every pod of snug's outranks these, and each takes all of its node's CPU and memory.
	manifest := `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: batch}, value: -1}`
	for name, slots := range map[string]int{"full": 110, "out-of-slots": 1} {
		manifest += fmt.Sprintf(`
---
{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {kubernetes.io/os: linux}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: %[1]s}, spec: {nodeName: %[1]s, priorityClassName: batch,
  containers: [{name: app, image: app, resources: {requests: {cpu: 2, memory: 4Gi}}}]}}`, name)
		require.NoError(t, cluster.Await(ctx, func(ctx context.Context) error { return c.Apply(ctx, manifest) }))
		_, err := c.Kubectl(ctx, "", "patch", "node", name, "--subresource=status",
			fmt.Sprintf(`--patch={"status": {"allocatable": {"cpu": "2", "memory": "4Gi", "pods": "%d"}}}`, slots))
		require.NoError(t, err)
	}
	_, err := c.StartScheduler()
	require.NoError(t, err)
	_, err = c.StartControllerManager("daemonset", "deployment", "replicaset")
	require.NoError(t, err)

	_, err = helm(t, "helm", "install", "snug", chart, "--kubeconfig", c.Kubeconfig, "--namespace=snug", "--create-namespace",
		"--set=persistence.enabled=false,resize.enabled=true,webhook.enabled=true,webhook.replicas=1")
	require.NoError(t, err)

	var outcomes []string
	require.NoError(t, cluster.Await(ctx, func(ctx context.Context) error {
		pods, err := c.Client.CoreV1().Pods("snug").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		outcomes = nil
		for _, pod := range pods.Items {
			for _, condition := range pod.Status.Conditions {
				if condition.Type == corev1.PodScheduled {
					outcomes = append(outcomes, pod.Spec.Containers[0].Name+": "+pod.Spec.NodeName+condition.Reason)
					assert.Empty(t, pod.Status.NominatedNodeName, condition.Message)
					assert.LessOrEqual(t, *pod.Spec.Priority, int32(1e9), "above this, the kubelet may preempt for a pod")
				}
			}
		}
		if len(outcomes) < 4 {
			return fmt.Errorf("the scheduler has decided only %q", outcomes)
		}
		return nil
	}))
	assert.ElementsMatch(t, []string{"agent: full", "agent: Unschedulable", "aggregator: Unschedulable", "webhook: Unschedulable"}, outcomes)
	evicted, err := c.Kubectl(ctx, "", "get", "pods", "full", "out-of-slots", "-o=jsonpath={.items[*].metadata.deletionTimestamp}")
	require.NoError(t, err)
	assert.Empty(t, evicted)
}
