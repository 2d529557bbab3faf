package packing

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

func TestNodesAreRemovableTogetherNotEachAlone(t *testing.T) {
	var objects []any
	for i := range 10 {
		node := fmt.Sprint("n", i)
		objects = append(objects, aNode(node), aPod("web-"+node, node, "cpu=1,memory=1Gi"))
	}
	plan := planOf(objects...)
	require.Equal(t, 7, plan.Removable(), "ten cores need three nodes of four")
	require.Equal(t, 28*unit.Core, plan.Freed.CPU)
	var after unit.Millicores
	for _, n := range plan.Nodes {
		after += n.After.CPU
		require.LessOrEqual(t, n.After.CPU, n.Allocatable.CPU)
		for _, move := range n.Moves {
			require.False(t, nodeIn(t, plan, move.To).Removable)
		}
	}
	require.Equal(t, 10*unit.Core, after)
	require.Equal(t, plan, planOf(objects...), "one cluster has one plan")
}

func TestAFitThatDependsOnOrderIsNotPromised(t *testing.T) {
	// Should the small pod come first and take the large gap, the large pod has nowhere to go.
	a := nodeIn(t, planOf(
		aNode("a"), aPod("large", "a", "cpu=3"), aPod("small", "a", "cpu=1"),
		aKeptNode("b"), aPod("db-1", "b", "cpu=1"),
		aKeptNode("c"), aPod("db-2", "c", "cpu=3"),
	), "a")
	require.False(t, a.Removable)
	require.Contains(t, a.Reason, "pod ns/large could be left without a node")
}

func TestReasonsAreTrueOfTheFinalPlan(t *testing.T) {
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		var objects []any
		for n := range 8 {
			node := fmt.Sprint("n", n)
			objects = append(objects, aNode(node))
			for p, free := 0, 4000; p < 3; p++ {
				if cpu := 100 * (1 + random.IntN(22)); cpu <= free {
					free, objects = free-cpu, append(objects, aPod(fmt.Sprint("web-", n, p), node, fmt.Sprintf("cpu=%dm", cpu)))
				}
			}
		}
		plan, movesTo := planOf(objects...), map[string]string{}
		for _, n := range plan.Nodes {
			for _, move := range n.Moves {
				movesTo[move.Pod] = move.To
			}
		}
		for _, n := range plan.Nodes {
			require.LessOrEqual(t, n.After.CPU, n.Allocatable.CPU)
			if strings.Contains(n.Reason, "needed for") {
				require.Equal(t, n.Name, movesTo[n.Pod], "seed %d: %s", seed, n.Reason)
			}
			if n.Removable || strings.Contains(n.Reason, "depending on the order") {
				continue
			}
			for _, other := range plan.Nodes {
				hasRoom := !other.Removable && other.Name != n.Name && other.After.CPU+n.After.CPU <= other.Allocatable.CPU
				require.False(t, hasRoom, "seed %d: %s has room for all of %s, which stays since %s", seed, other.Name, n.Name, n.Reason)
			}
		}
	}
}

func TestDaemonSetStaticAndTerminatingPodsDoNotMove(t *testing.T) {
	a := nodeIn(t, planOf(aNode("a"),
		aPod("daemon", "a", "cpu=1", "metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}"),
		aPod("static", "a", "cpu=1", "metadata: {ownerReferences: [], annotations: {kubernetes.io/config.mirror: x}}"),
		aPod("ending", "a", "cpu=1", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`),
	), "a")
	require.True(t, a.Removable)
	require.Empty(t, a.Moves)
	require.Equal(t, 3*unit.Core, a.Requested.CPU)
}

func TestTheControlPlaneStays(t *testing.T) {
	a := nodeIn(t, planOf(aNode("a", `metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}`)), "a")
	require.False(t, a.Removable)
	require.Contains(t, a.Reason, "control plane")
}

func TestAdviceFreesNodesUnlessCurrentIsAskedFor(t *testing.T) {
	c := clusterOf(aNode("a"), aNode("b"),
		advised{aPod("web-1", "a", "cpu=3,memory=1Gi"), "cpu=1"}, advised{aPod("web-2", "b", "cpu=3,memory=1Gi"), "cpu=1"})
	plan := c.Consolidate(Options{Scoring: DefaultScoring()})
	require.Equal(t, 1, plan.Removable())
	require.Equal(t, Amounts{CPU: 3000, Memory: unit.Gi, Pods: 1}, plan.Nodes[0].Requested)
	require.Equal(t, Amounts{CPU: 1000, Memory: unit.Gi, Pods: 1}, plan.Nodes[0].Recommended)
	require.Zero(t, c.Consolidate(Options{Scoring: DefaultScoring(), Current: true}).Removable())
}

func TestRaisedRequestsAreGivenRoomBeforeNodesGo(t *testing.T) {
	plan := planOf(aNode("a"), aNode("empty"),
		advised{aPod("web-1", "a", "cpu=1"), "cpu=3"}, advised{aPod("web-2", "a", "cpu=1"), "cpu=3"})
	require.Zero(t, plan.Removable())
	require.Equal(t, []Move{{Pod: "ns/web-1", To: "empty"}}, nodeIn(t, plan, "a").Moves)
}

func TestPodsWithoutRequestsAreListed(t *testing.T) {
	plan := planOf(aNode("a"), aPod("none", "a", ""), aPod("half", "a", "cpu=1"), aPod("both", "a", "cpu=1,memory=1Gi"))
	require.Equal(t, []UnsizedPod{
		{Pod: "ns/none", Node: "a", Missing: []corev1.ResourceName{"cpu", "memory"}},
		{Pod: "ns/half", Node: "a", Missing: []corev1.ResourceName{"memory"}},
	}, plan.PodsWithoutRequests)
}

func TestShapeAndWeightsChooseTheDestination(t *testing.T) {
	const gpus = "status: {allocatable: {nvidia.com/gpu: 8}}"
	c := clusterOf(
		aNode("a", gpus), aPod("web", "a", "cpu=100m,memory=1Gi,nvidia.com/gpu=1"),
		aKeptNode("cpu-full", gpus), aPod("x", "cpu-full", "cpu=3,memory=8Gi"),
		aKeptNode("gpu-full", gpus), aPod("y", "gpu-full", "cpu=1,memory=4Gi,nvidia.com/gpu=6"),
		aKeptNode("empty", gpus),
		aKeptNode("shunned", gpus, "spec: {taints: [{key: k, effect: PreferNoSchedule}]}"), aPod("z", "shunned", "cpu=3500m,memory=14Gi,nvidia.com/gpu=7"),
	)
	for want, options := range map[string]struct {
		shape   []string
		weights []string
	}{
		"cpu-full": {[]string{"0=0", "100=10"}, []string{"cpu=1", "memory=1"}},
		"gpu-full": {[]string{"0=0", "100=10"}, []string{"cpu=1", "nvidia.com/gpu=5"}},
		"empty":    {[]string{"0=10", "100=0"}, []string{"cpu=1"}},
	} {
		scoring, err := ParseScoring(options.shape, options.weights)
		require.NoError(t, err)
		require.Equal(t, []Move{{Pod: "ns/web", To: want}}, nodeIn(t, c.Consolidate(Options{Scoring: scoring}), "a").Moves)
	}
}

func TestScoreIsTheWeightedMeanOfTheShape(t *testing.T) {
	scoring, err := ParseScoring([]string{"20=0", "60=8", "80=10"}, []string{"cpu=3", "memory=1", "example.com/x=50"})
	require.NoError(t, err)
	for requests, want := range map[string]int64{
		"cpu=2,memory=16Gi":                70, // (3×60 + 100) ÷ 4
		"cpu=2800m,memory=1Gi":             90, // memory scores nothing, so it has no weight
		"cpu=2,memory=8Gi,example.com/x=4": 97, // (4×60 + 50×100) ÷ 54
		"":                                 0,
	} {
		b := newSimulation(clusterOf(aNode("a"), aNode("b", "status: {allocatable: {example.com/x: 4}}"), aPod("web", "a", requests)), Options{Scoring: scoring})
		require.Equal(t, want, b.scorer.score(b.pods[0].demand, &b.nodes[1]), requests)
	}
}

func TestScoringOutsideTheSchedulersBoundsIsRefused(t *testing.T) {
	for _, shape := range [][]string{{}, {"50"}, {"101=1"}, {"0=11"}, {"-1=0"}, {"50=1", "50=2"}} {
		_, err := ParseScoring(shape, []string{"cpu=1"})
		require.ErrorContains(t, err, "shape", shape)
	}
	for _, weight := range []string{"cpu", "cpu=0", "cpu=101", "gpu=1", "a b/c=1", "memory=2"} {
		_, err := ParseScoring(DefaultShape, []string{"memory=1", weight})
		require.ErrorContains(t, err, weight)
	}
}
