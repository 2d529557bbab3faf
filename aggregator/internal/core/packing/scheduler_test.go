package packing

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

var proofs = flag.Int("proofs", 3, "how many random clusters the real scheduler must pack")

// The real kube-scheduler, started with the printed configuration, must place every pod that a plan moves.
func TestTheRealSchedulerCarriesOutThePlan(t *testing.T) {
	c := cluster.New(t)
	require.NoError(t, c.CreateNamespace(t.Context(), "ns"))
	scoring, err := ParseScoring([]string{"0=0", "100=10"}, []string{"cpu=2", "memory=1", "nvidia.com/gpu=5"})
	require.NoError(t, err)
	config, err := scoring.SchedulerConfig()
	require.NoError(t, err)
	// With --config, the scheduler takes its connection from the file too.
	config = fmt.Appendf(config, "clientConnection: {kubeconfig: %q, qps: 500, burst: 500}\n", c.Kubeconfig)
	file := filepath.Join(t.TempDir(), "scheduler.yaml")
	require.NoError(t, os.WriteFile(file, config, 0o600))

	// Each cluster gets a scheduler of its own, so that none acts on what it remembers of the last.
	run := func(t *testing.T, nodes []*corev1.Node, pods []*corev1.Pod) map[string]string {
		create(t, c, nodes, pods)
		scheduler, err := c.StartScheduler("--config", file)
		require.NoError(t, err)
		defer scheduler.Kill()
		placed := map[string]string{}
		require.NoError(t, scheduler.Await(t.Context(), func(ctx context.Context) error {
			list, err := c.Client.CoreV1().Pods("ns").List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, p := range list.Items {
				if placed[p.Name] = p.Spec.NodeName; p.Spec.NodeName == "" {
					return fmt.Errorf("pod %s has no node: %v", p.Name, p.Status.Conditions)
				}
			}
			return nil
		}))
		return placed
	}

	t.Run("the configuration packs", func(t *testing.T) {
		placed := run(t, []*corev1.Node{aNode("empty"), aNode("half")},
			[]*corev1.Pod{aPod("old", "half", "cpu=2,memory=8Gi"), aPod("new", "", "cpu=1,memory=4Gi")})
		require.Equal(t, "half", placed["new"], "by default the scheduler would choose the empty node")
	})

	for seed := range uint64(*proofs) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			nodes := variedNodes(20)
			pods := slices.Collect(variedPods(seed, nodes, 100+50*int(seed%3)))
			var objects []any
			for _, n := range nodes {
				objects = append(objects, n)
			}
			for _, p := range pods {
				objects = append(objects, p)
			}
			plan := clusterOf(objects...).Consolidate(Options{Scoring: scoring})
			require.GreaterOrEqual(t, plan.Removable(), 3)

			nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return nodeIn(t, plan, n.Name).Removable })
			moved := 0
			for _, p := range pods {
				if nodeIn(t, plan, p.Spec.NodeName).Removable {
					p.Spec.NodeName = ""
					moved++
				}
			}
			rand.New(rand.NewPCG(seed, 9)).Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
			t.Logf("%d nodes go and %d pods move", plan.Removable(), moved)
			require.Positive(t, moved)
			require.Len(t, run(t, nodes, pods), len(pods))
		})
	}
}

// create fills the cluster until the test ends.
func create(t *testing.T, c *cluster.Cluster, nodes []*corev1.Node, pods []*corev1.Pod) {
	core := c.Client.CoreV1()
	t.Cleanup(func() {
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		require.NoError(t, core.Pods("ns").DeleteCollection(context.Background(), now, metav1.ListOptions{}))
		require.NoError(t, core.Nodes().DeleteCollection(context.Background(), now, metav1.ListOptions{}))
	})
	var group errgroup.Group
	group.SetLimit(8)
	for _, n := range nodes {
		group.Go(func() error { _, err := core.Nodes().Create(t.Context(), n, metav1.CreateOptions{}); return err })
	}
	for _, p := range pods {
		group.Go(func() error { _, err := core.Pods("ns").Create(t.Context(), p, metav1.CreateOptions{}); return err })
	}
	require.NoError(t, group.Wait())
}
