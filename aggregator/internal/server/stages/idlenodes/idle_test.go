package idlenodes_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/idlenodes"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/test/cluster"
)

func TestRecommendationsFollowThePlan(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	require.NoError(t, c.InstallCRDs(ctx))
	long := strings.Repeat(strings.Repeat("n", 62)+".", 4) + "x"
	for _, name := range []string{"busy", "spare", long} {
		require.NoError(t, c.Apply(ctx, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}}`, name)))
	}
	require.NoError(t, c.Apply(ctx, `---
{apiVersion: v1, kind: Node, metadata: {name: fargate, labels: {eks.amazonaws.com/compute-type: fargate}}}
---
{apiVersion: v1, kind: Node, metadata: {name: going}, spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}}`))
	addBarePod := func(node string) {
		require.NoError(t, c.Apply(ctx, fmt.Sprintf(
			`{apiVersion: v1, kind: Pod, metadata: {name: on-%[1]s}, spec: {nodeName: %[1]s, containers: [{name: a, image: a}]}}`, node)))
	}
	addBarePod("busy")
	require.NoError(t, c.Apply(ctx, `{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation, metadata: {name: cranes},
  spec: {type: IdleNode, targetRef: {kind: Node, name: foreign}}}`))

	clients, err := kube.New(c.Config)
	require.NoError(t, err)
	publish := func() map[string]v1alpha1.Recommendation {
		require.NoError(t, idlenodes.Publish(ctx, clients, "default", idlenodes.Selection{Period: 12 * time.Hour}))
		list, err := c.Dynamic.Resource(v1alpha1.RecommendationResource).List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		byNode := map[string]v1alpha1.Recommendation{}
		for _, item := range list.Items {
			var r v1alpha1.Recommendation
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &r))
			byNode[r.Spec.TargetRef.Name] = r
		}
		return byNode
	}

	first := publish()
	require.NotContains(t, first, "fargate")
	require.NotContains(t, first, "going")
	require.Len(t, first, 3)
	require.Contains(t, first, long)
	spare := first["spare"]
	require.Equal(t, v1alpha1.ObjectRef{APIVersion: "v1", Kind: "Node", Name: "spare"}, spare.Spec.TargetRef)
	require.EqualValues(t, "IdleNode", spare.Spec.Type)
	require.EqualValues(t, "Delete", spare.Status.Action)
	require.Equal(t, "spare", spare.Labels[v1alpha1.LabelTargetName])

	// A time in the past shows a needless write, even within the same second.
	patch := func(status string) {
		_, err := c.Kubectl(ctx, "", "patch", "recommendation", spare.Name, "--type=merge", "-p", `{"status":`+status+`}`)
		require.NoError(t, err)
	}
	patch(`{"lastUpdateTime":"2020-01-01T00:00:00Z"}`)
	require.Equal(t, 2020, publish()["spare"].Status.LastUpdateTime.UTC().Year(), "nothing changed, so nothing is written")
	patch(`{"action":"None"}`)
	require.EqualValues(t, "Delete", publish()["spare"].Status.Action, "an edit is undone")

	addBarePod("spare")
	last := publish()
	require.NotContains(t, last, "spare")
	require.Equal(t, first[long], last[long])
	require.Equal(t, first["foreign"], last["foreign"], "another tool's Recommendation is left alone")
}

func TestAPassWaitsForABacklog(t *testing.T) {
	c := cluster.New(t)
	ctx, stop := context.WithCancel(t.Context())
	require.NoError(t, c.InstallCRDs(ctx))
	require.NoError(t, c.Apply(ctx, `{apiVersion: v1, kind: Node, metadata: {name: spare}}`))
	clients, err := kube.New(c.Config)
	require.NoError(t, err)

	backlog, metrics := make(chan uint64), prometheus.NewRegistry()
	var running sync.WaitGroup
	defer running.Wait()
	defer close(backlog)
	defer stop()
	running.Go(func() {
		idlenodes.Run(ctx, clients, "default", func() idlenodes.Selection { return idlenodes.Selection{Period: time.Second} },
			func() uint64 { return <-backlog }, func(pass func()) { pass() }, problem.NewTally(slog.New(slog.DiscardHandler), metrics), metrics)
	})
	// The second is asked for only once the turn of the first has ended.
	idleAfter := func(waiting uint64) int {
		backlog <- waiting
		backlog <- math.MaxUint64
		list, err := c.Dynamic.Resource(v1alpha1.RecommendationResource).List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		return len(list.Items)
	}
	require.Zero(t, idleAfter(1001))
	require.Equal(t, 1, idleAfter(1000))
}
