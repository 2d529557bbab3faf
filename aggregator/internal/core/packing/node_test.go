package packing

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

const virtual = "metadata: {labels: {type: virtual-kubelet}}, status: {allocatable: {cpu: 10000, memory: 4Ti, nvidia.com/gpu: 100}}"

func TestAVirtualNodeHasNoCapacityIsNoSavingAndTakesNoPods(t *testing.T) {
	plan := planOf(aNode("a"), aPod("web", "a", "cpu=1,memory=1Gi"), aNode("idle", virtual),
		aNode("busy", virtual), advised{aPod("job", "busy", "cpu=1"), "cpu=2"})
	require.Zero(t, plan.Removable())
	require.Zero(t, plan.Freed)
	require.Empty(t, plan.PodsWithoutRequests, "they take no room from any other")
	require.Contains(t, nodeIn(t, plan, "a").Reason, "virtual (2 nodes)")
	busy := nodeIn(t, plan, "busy")
	require.Contains(t, busy.Reason, "virtual")
	require.Zero(t, busy.Allocatable)
	require.Empty(t, busy.Moves)
	for _, amounts := range []Amounts{busy.Requested, busy.Recommended, busy.After} {
		require.Equal(t, Amounts{Pods: 1}, amounts)
	}
}

func TestPodsKeepToTheirOperatingSystem(t *testing.T) {
	const linux = "metadata: {labels: {kubernetes.io/os: linux}}"
	for _, windows := range []string{"metadata: {labels: {kubernetes.io/os: windows}}", "status: {nodeInfo: {operatingSystem: windows}}"} {
		plan := planOf(aNode("l", linux), aPod("web", "l", "cpu=1"), aNode("w", windows), aPod("iis", "w", "cpu=1"))
		require.Zero(t, plan.Removable())
		require.Equal(t, "pod ns/iis fits nowhere else: another operating system (1 node)", nodeIn(t, plan, "w").Reason)

		plan = planOf(aNode("l", linux), aPod("web", "l", "cpu=1"), aNode("w", windows), aPod("iis", "w", "cpu=1"),
			aKeptNode("l2", linux), aKeptNode("w2", windows))
		require.Equal(t, []Move{{"ns/web", "l2"}}, nodeIn(t, plan, "l").Moves)
		require.Equal(t, []Move{{"ns/iis", "w2"}}, nodeIn(t, plan, "w").Moves)
	}
}

func TestANodeThatIsBeingDeletedTakesNoPodsAndItsOwnGetRoomFirst(t *testing.T) {
	for name, deleting := range map[string]string{
		"deleted":    "metadata: {deletionTimestamp: " + ago(0) + "}",
		"autoscaler": "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}",
		"Karpenter":  "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}",
	} {
		t.Run(name, func(t *testing.T) {
			tolerant := []any{aKeptNode("going", deleting), aNode("a"), aPod("web", "a", "cpu=1", "spec: {tolerations: [{operator: Exists}]}")}
			require.True(t, nodeIn(t, planOf(tolerant...), "going").Removable, "its annotation comes too late")
			plan := planOf(append(tolerant, aPod("agent", "going", "", daemon, annotated(doNotDisrupt, "true")))...)
			require.Contains(t, nodeIn(t, plan, "a").Reason, "being deleted (1 node)")

			objects := []any{aNode("going", deleting), aPod("web", "going", "cpu=3"), aNode("a"), aPod("api", "a", "cpu=2"), aKeptNode("b")}
			plan = planOf(objects...)
			require.Equal(t, "it is being deleted, and other nodes have room for its 1 pod", nodeIn(t, plan, "going").Reason)
			require.False(t, nodeIn(t, plan, "a").Removable)

			plan = planOf(append(objects, aBudget("one"))...)
			require.Contains(t, nodeIn(t, plan, "going").Reason, "it is being deleted, but pod ns/web is under the disruption budget")
			require.Zero(t, plan.Removable(), "the pod needs its room once the budget lets it go")
		})
	}
}

func TestATerminatingPodOfAStatefulSetNeedsRoomForItsSuccessor(t *testing.T) {
	db := aPod("db-0", "a", "cpu=3", "metadata: {deletionTimestamp: "+ago(0)+", ownerReferences: [{kind: StatefulSet, controller: true}]}")
	require.Equal(t, []Move{{"ns/db-0", "b"}}, nodeIn(t, planOf(aNode("a"), db, aKeptNode("b")), "a").Moves)
	require.Zero(t, planOf(aNode("a"), db, aKeptNode("b"), aPod("web", "b", "cpu=2")).Removable())
}

func TestANodeTellsItsState(t *testing.T) {
	for fields, want := range map[string]map[string]any{
		"":      {"cordoned": false, "notReady": false, "virtual": false, "deleting": false},
		virtual: {"virtual": true, "cordoned": false},

		"metadata: {deletionTimestamp: " + ago(0) + "}":                                       {"deleting": true},
		"spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: Unknown}]}": {"cordoned": true, "notReady": true},
		"spec: {taints: [{key: k, value: v, effect: NoSchedule}]}": {
			"taints": []any{map[string]any{"key": "k", "value": "v", "effect": "NoSchedule"}},
		},
	} {
		text, err := json.Marshal(planOf(aNode("a", fields)).Nodes[0])
		require.NoError(t, err)
		var got map[string]any
		require.NoError(t, json.Unmarshal(text, &got))
		require.Subset(t, got, want)
	}
}

func TestOnlyAPodThatFitsNowhereIsSaidTo(t *testing.T) {
	reason := func(objects ...any) string {
		return nodeIn(t, planOf(append(objects, aNode("a"), aKeptNode("b"), aPod("db", "b", "cpu=1"))...), "a").Reason
	}
	require.Equal(t, "no place was found for its 2 pods together, and ns/web-2 is left over: too little cpu (1 node)",
		reason(aPod("web-1", "a", "cpu=2"), aPod("web-2", "a", "cpu=2")))
	require.Equal(t, "pod ns/web has no place left once other pods have moved: too little cpu (1 node)",
		reason(aPod("web", "a", "cpu=3"), aNode("c"), aPod("api", "c", "cpu=2")))
	require.Equal(t, "pod ns/web fits nowhere else: too little cpu (2 nodes)",
		reason(aPod("web", "a", "cpu=4"), aNode("c"), aPod("api", "c", "cpu=1")))
	require.Equal(t, "pod ns/web fits nowhere else: too little memory (1 node)",
		reason(aPod("large", "a", "cpu=3"), aPod("web", "a", "memory=10Gi"), aPod("cache", "b", "memory=10Gi")))
}
