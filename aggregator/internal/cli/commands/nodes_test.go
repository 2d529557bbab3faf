package commands_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/snug-dev/snug/aggregator/internal/cli/commands"
	"github.com/snug-dev/snug/test/cluster"
)

func TestNodes(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	const template = `selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 3, memory: 2Gi}}}]}}`
	manifest := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {
  analysis.crane.io/resource-recommendation: "containers: [{containerName: app, target: {cpu: 1, memory: 1Gi}}]"}}, spec: {` + template + `}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: set,
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]}, spec: {` + template + `}}
---
{apiVersion: v1, kind: Pod, metadata: {name: debug}, spec: {nodeName: a, containers: [{name: sh, image: sh}]}}`
	for _, name := range []string{"a", "b", "c"} {
		_, err := c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110"),
			}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		manifest += fmt.Sprintf(`
---
{apiVersion: v1, kind: Pod, metadata: {name: web-%[1]s, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: set, uid: "2", controller: true}]},
  spec: {nodeName: %[1]s, containers: [{name: app, image: app, resources: {requests: {cpu: 3, memory: 2Gi}}}]}}`, name)
	}
	require.NoError(t, c.Apply(ctx, "---\n"+manifest))

	run := func(kubeconfig string, args ...string) (out, errOut string, status int) {
		streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
		status = commands.Run(ctx, "test", append([]string{"snug", "nodes", "--kubeconfig", kubeconfig}, args...), streams)
		return stdout.String(), stderr.String(), status
	}

	t.Run("the table", func(t *testing.T) {
		out, errOut, status := run(c.Kubeconfig)
		require.Zero(t, status, errOut)
		require.Contains(t, errOut, "usage is left out")
		require.Equal(t, strings.TrimPrefix(`
NODE   REMOVABLE   CPU   REQUESTED   RECOMMENDED   USED   MEMORY   REQUESTED     RECOMMENDED   USED
a      no          4.0   3.0 (75%)   1.0 (25%)     -      8.0Gi    2.0Gi (25%)   1.0Gi (12%)   -
b      yes         4.0   3.0 (75%)   1.0 (25%)     -      8.0Gi    2.0Gi (25%)   1.0Gi (12%)   -
c      yes         4.0   3.0 (75%)   1.0 (25%)     -      8.0Gi    2.0Gi (25%)   1.0Gi (12%)   -

By recommended requests, 2 of 3 nodes could be emptied together, freeing 8.0 CPU and 16.0Gi:
  b: other nodes have room for its 1 pod
    default/web-b -> a
  c: other nodes have room for its 1 pod
    default/web-c -> a

Nodes that stay:
  a: pod default/debug has no owner to start it again

Pods without requests, which packing cannot see:
  default/debug on a (no cpu, no memory)
`, "\n"), out)
	})

	t.Run("today's requests as JSON", func(t *testing.T) {
		out, errOut, status := run(c.Kubeconfig, "--current", "-o", "json")
		require.Zero(t, status, errOut)
		var plan struct{ Nodes []map[string]any }
		require.NoError(t, json.Unmarshal([]byte(out), &plan))
		require.Len(t, plan.Nodes, 3)
		require.Subset(t, plan.Nodes[2], map[string]any{
			"name": "c", "removable": false, "pod": "default/web-c", "reason": "pod default/web-c fits nowhere else: too little cpu (2 nodes)",
		})
		require.Equal(t, map[string]any{"cpuMillicores": 3000.0, "memoryBytes": float64(2 << 30), "pods": 1.0}, plan.Nodes[2]["requested"])
	})

	t.Run("the scheduler's configuration needs no cluster", func(t *testing.T) {
		out, errOut, status := run("missing", "--scheduler-config", "--weights", "nvidia.com/gpu=5")
		require.Zero(t, status, errOut)
		require.Contains(t, out, "name: nvidia.com/gpu")
	})

	t.Run("a missing right is named", func(t *testing.T) {
		kubeconfig, err := c.KubeconfigFor(ctx, "default", "nobody")
		require.NoError(t, err)
		out, errOut, status := run(kubeconfig, "--current")
		require.Equal(t, 1, status)
		require.Empty(t, out)
		require.Contains(t, errOut, `cannot list resource "nodes"`)
	})
}
