package commands_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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

	t.Run("nodes and pods alone give the plan by today's requests", func(t *testing.T) {
		require.NoError(t, c.Apply(ctx, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ops},
  rules: [{apiGroups: [""], resources: [nodes, pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ops},
  roleRef: {kind: ClusterRole, name: ops}, subjects: [{kind: ServiceAccount, namespace: default, name: ops}]}`))
		kubeconfig, err := c.KubeconfigFor(ctx, "default", "ops")
		require.NoError(t, err)
		require.EventuallyWithT(t, func(t *assert.CollectT) { // a new role takes a moment to hold
			out, errOut, status := run(kubeconfig)
			require.Zero(t, status, errOut)
			require.Contains(t, out, "By current requests, no node could be emptied.")
			require.Contains(t, errOut, "the plan is by today's requests")
			require.Contains(t, errOut, "you may not list disruption budgets")
		}, 30*time.Second, 100*time.Millisecond)

		out, errOut, status := run(kubeconfig, "--current=false")
		require.Equal(t, 1, status)
		require.Empty(t, out)
		require.Contains(t, errOut, "cannot list resource")
	})

	t.Run("states, taints and GPUs are shown where a node has any", func(t *testing.T) {
		require.NoError(t, c.Apply(ctx, `---
{apiVersion: v1, kind: Node, metadata: {name: gpu}, spec: {taints: [{key: gpu, value: a100, effect: NoSchedule}]},
  status: {allocatable: {cpu: 32, memory: 64Gi, pods: 110, nvidia.com/gpu: 4, ephemeral-storage: 1Gi}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {nodeName: gpu,
  containers: [{name: a, image: a, resources: {limits: {cpu: 1, memory: 2Gi, nvidia.com/gpu: 4}}}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: old}, spec: {unschedulable: true},
  status: {allocatable: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}, conditions: [{type: Ready, status: Unknown}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: vk, labels: {type: virtual-kubelet}},
  status: {allocatable: {cpu: 10000, memory: 4Ti, pods: 5000}}}`))
		out, errOut, status := run(c.Kubeconfig, "--current")
		require.Zero(t, status, errOut)
		out = regexp.MustCompile(` +`).ReplaceAllString(out, " ")
		for _, line := range []string{
			"NODE REMOVABLE CPU REQUESTED RECOMMENDED USED MEMORY REQUESTED RECOMMENDED USED OTHER STATUS TAINTS",
			"c no 4.0 3.0 (75%) 1.0 (25%) - 8.0Gi 2.0Gi (25%) 1.0Gi (12%) - - Ready -",
			"gpu no 32.0 1.0 (3%) 1.0 (3%) - 64.0Gi 2.0Gi (3%) 2.0Gi (3%) - nvidia.com/gpu=4/4 Ready gpu=a100:NoSchedule",
			"old yes 4.0 0.0 (0%) 0.0 (0%) - 8.0Gi 0.0Gi (0%) 0.0Gi (0%) - nvidia.com/gpu=0/1 NotReady,Cordoned -",
			"vk no - - - - - - - - - Virtual -",
			"By current requests, 1 of 5 nodes could be emptied together, freeing 4.0 CPU, 8.0Gi and 1 nvidia.com/gpu:",
			"Virtual nodes have no capacity of their own, so the plan leaves out 1.",
		} {
			require.Contains(t, strings.Split(out, "\n"), line)
		}
	})
}
