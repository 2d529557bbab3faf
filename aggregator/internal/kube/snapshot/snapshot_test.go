package snapshot_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
	"github.com/snug-dev/snug/test/cluster"
)

func TestEveryPageAndEveryKindIsRead(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	const owned = `ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: "1", controller: true}]`
	require.NoError(t, c.Apply(ctx, `---
{apiVersion: v1, kind: Node, metadata: {name: crowded}, status: {allocatable: {pods: 1000}}}
---
{apiVersion: v1, kind: Node, metadata: {name: with-budget}}
---
{apiVersion: v1, kind: Node, metadata: {name: with-disk}}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: crowded}, spec: {drivers: [{name: disk, nodeID: x, allocatable: {count: 0}}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: strict}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk, volumeHandle: x}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: pv, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db-0, labels: {app: db}, `+owned+`}, spec: {nodeName: with-budget, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db-1, `+owned+`},
  spec: {nodeName: with-disk, containers: [{name: a, image: a}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}`))
	const moreThanAPage = 510
	var group errgroup.Group
	group.SetLimit(8)
	for i := range moreThanAPage {
		group.Go(func() error {
			_, err := c.Client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bare-", i)},
				Spec:       corev1.PodSpec{NodeName: "crowded", Containers: []corev1.Container{{Name: "a", Image: "a"}}},
			}, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(t, group.Wait())

	loaded, err := snapshot.Load(ctx, c.Client, nil)
	require.NoError(t, err)
	nodes := loaded.Consolidate(packing.Options{Scoring: packing.DefaultScoring()}).Nodes
	require.EqualValues(t, moreThanAPage, nodes[0].Requested.Pods)
	require.Contains(t, nodes[1].Reason, "disruption budget strict")
	require.Contains(t, nodes[2].Reason, "no room for another volume of disk")
}

func TestOnlyAPersonGetsAPlanWithoutEveryRight(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	require.NoError(t, c.Apply(ctx, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ops},
  rules: [{apiGroups: ["", storage.k8s.io], resources: [nodes, pods, csinodes, namespaces, persistentvolumeclaims], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ops},
  roleRef: {kind: ClusterRole, name: ops}, subjects: [{kind: User, name: ops}]}`))
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "ops"
	client := kubernetes.NewForConfigOrDie(config)

	var warnings []string
	require.NoError(t, cluster.Await(ctx, func(ctx context.Context) (err error) { // a new role takes a moment to hold
		_, warnings, err = snapshot.LoadPermitted(ctx, client, nil)
		return err
	}))
	require.Equal(t, []string{
		"you may not list disruption budgets, so the plan may empty a node that one of them keeps",
		"you may not list volumes, so a pod with a volume claim keeps its node",
	}, warnings)
	_, err := snapshot.Load(ctx, client, nil)
	require.ErrorContains(t, err, "list disruption budgets")
}
