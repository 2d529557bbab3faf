//go:build e2e

package browser

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
)

func TestTheNodeMapTellsNodesApart(t *testing.T) {
	p := newBrowser(t)
	c, ctx := cluster.New(t), t.Context()
	const pool = "gke-prod-europe-west1-pool-a-1f2e3d4c-"
	var manifest strings.Builder
	node := func(name, labels, spec, more, ready string) {
		fmt.Fprintf(&manifest, `---
{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, spec: {%s},
  status: {allocatable: {cpu: 32, memory: 64Gi, pods: 110, %s}, conditions: [{type: Ready, status: "%s"}]}}
`, name, labels, spec, more, ready)
	}
	pod := func(name, node, resources string) {
		fmt.Fprintf(&manifest, `---
{apiVersion: v1, kind: Pod, metadata: {name: %s, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: set, uid: "1", controller: true}]},
  spec: {nodeName: %s, containers: [{name: app, image: app, resources: {limits: {memory: 1Gi, %s}}}]}}
`, name, node, resources)
	}
	node(pool+"gpu1", "", "taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]", "nvidia.com/gpu: 4", "True")
	pod("trainer", pool+"gpu1", "cpu: 1, nvidia.com/gpu: 4")
	node(pool+"cord", "cloud.google.com/gke-nodepool: training", "unschedulable: true",
		"nvidia.com/gpu: 2, example.com/fpga: 1, example.com/infiniband: 1, example.com/dongle: 1", "True")
	node(pool+"down", "", "", "", "False")
	node("virtual", "type: virtual-kubelet", "", "", "True")
	node(pool+"pair", "", "", "", "True")
	pod("first", pool+"pair", "cpu: 10")
	pod("second", pool+"pair", "cpu: 10")
	node(pool+"half", "", "", "", "True")
	pod("large", pool+"half", "cpu: 20")
	for i := range 14 {
		node(fmt.Sprintf("%sx7k%x", pool, i), "", "", "", "True")
		pod(fmt.Sprint("full-", i), fmt.Sprintf("%sx7k%x", pool, i), "cpu: 30")
	}
	require.NoError(t, c.Apply(ctx, manifest.String()))
	address, _ := serve(t, c.Kubeconfig)
	cardOf := func(name string) string { return `.node[value="` + name + `"]` }

	p.open(address + "#/nodes")
	p.shows(".tile", "2 of 19", "1 virtual node left out", "2\u00a0nvidia.com/gpu")
	p.shows(cardOf(pool+"gpu1"), "nvidia.com/gpu4 → 4 of 4", "nvidia.com/gpu=present:NoSchedule")
	p.shows(cardOf(pool+"cord"), "Cordoned", "Pool training")
	p.shows(cardOf(pool+"down"), "NotReady")
	p.shows(cardOf("virtual"), "Virtual", "in no total")
	p.holds(`[...document.querySelectorAll('.node b')].every(name => name.scrollWidth <= name.clientWidth)`)
	p.click(cardOf(pool + "pair"))
	p.shows(".panel", "no place was found for its 2 pods together")
	p.click(cardOf(pool + "cord"))
	p.look("node-states")

	for _, width := range []int64{narrow, 800} {
		p.resize(width, height)
		p.click(cardOf(pool + "x7kd"))
		p.shows(".panel h2", "x7kd")
		p.holds(`(box => box.top >= 0 && box.bottom <= innerHeight)(document.querySelector('.panel .card').getBoundingClientRect())`)
	}
	p.resize(wide, height)
	for _, word := range []string{"cordoned", "training"} {
		p.replace("input[type=search]", word)
		require.Equal(t, 1, p.count(".node"))
	}

	require.NoError(t, c.Apply(ctx, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ops}, rules: [{apiGroups: [""], resources: [nodes, pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ops},
  roleRef: {kind: ClusterRole, name: ops}, subjects: [{kind: ServiceAccount, name: ops, namespace: default}]}`))
	kubeconfig, err := c.KubeconfigFor(ctx, "default", "ops")
	require.NoError(t, err)
	awaitRight(t, c, "ops", true, "list", "nodes")
	ops, _ := serve(t, kubeconfig)
	p.open(ops + "#/nodes")
	p.shows("main", "By today’s requests", "you may not read the advice", "2 of 19")
	p.look("node-rights")
}

// awaitRight waits until a change of a ServiceAccount's roles holds.
func awaitRight(t *testing.T, c *cluster.Cluster, account string, allowed bool, verb, resource string) {
	require.NoError(t, cluster.Await(t.Context(), func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "", "auth", "can-i", verb, resource, "--as=system:serviceaccount:default:"+account)
		if (err == nil) != allowed {
			return fmt.Errorf("allowed is not %t yet: %v", allowed, err)
		}
		return nil
	}))
}
