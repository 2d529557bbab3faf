package packing

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// One node of each kind. The autoscaler's default settings are assumed in any pool but GKE's.
var kindsOfNode = []struct{ letter, fields string }{
	{"K", `metadata: {labels: {karpenter.sh/nodepool: default, kubernetes.azure.com/agentpool: default}}`},
	{"A", "metadata: {labels: {eks.amazonaws.com/nodegroup: workers}}"},
	{"G", "metadata: {labels: {cloud.google.com/gke-nodepool: workers}}"},
	{"O", ""},
}

const (
	daemon = "metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}"
	static = "metadata: {ownerReferences: [], annotations: {kubernetes.io/config.mirror: x}}"
	bare   = "metadata: {ownerReferences: []}"

	ready   = `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
	unready = `status: {phase: Running, conditions: [{type: Ready, status: "False"}]}`
	pending = `status: {phase: Pending, conditions: [{type: Ready, status: "False"}]}`
)

func annotated(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {%s: %q}}", key, value)
}

func ago(d time.Duration) string { return fmt.Sprintf("%q", now.Add(-d).Format(time.RFC3339)) }

func aBudget(name string, fields ...string) *policyv1.PodDisruptionBudget {
	return over(over(&policyv1.PodDisruptionBudget{},
		"metadata: {namespace: ns, name: "+name+"}, spec: {selector: {matchLabels: {app: web}}}"), fields...)
}

// Each case lists the kinds of node that the pod web keeps: Karpenter's, the cluster Autoscaler's, GKE's and any Other.
func TestWhatKeepsANodeDependsOnWhatWouldRemoveIt(t *testing.T) {
	const (
		hostPath = "spec: {volumes: [{name: v, hostPath: {path: /d}}]}"
		readOnly = "spec: {containers: [{volumeMounts: [{name: v, readOnly: true}]}]}"
		emptyDir = "spec: {volumes: [{name: v, emptyDir: {}}]}"
		both     = "spec: {volumes: [{name: v, hostPath: {path: /d}}, {name: w, emptyDir: {}}]}"
		claims   = "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
		custom   = "metadata: {ownerReferences: [{kind: Workflow, controller: true}]}"
		anywhere = "spec: {tolerations: [{operator: Exists}]}"
		room     = "status: {disruptionsAllowed: 1}"
	)
	protected := annotated("karpenter.sh/do-not-disrupt", "true")
	protectedFor := func(value string) string { return annotated("karpenter.sh/do-not-disrupt", value) }
	evict := func(value string) string { return annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", value) }
	listed := func(v string) string {
		return annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", v)
	}
	system := func(age time.Duration) string {
		return "metadata: {namespace: kube-system, creationTimestamp: " + ago(age) + "}"
	}
	ended := func(d time.Duration) string { return "metadata: {deletionTimestamp: " + ago(d) + "}" }
	started := "status: {startTime: " + ago(time.Hour) + "}"
	spent, two := []any{aBudget("one")}, []any{aBudget("one", room), aBudget("two", room)}
	lenient := []any{aBudget("one", "spec: {unhealthyPodEvictionPolicy: AlwaysAllow}")}
	met := []any{aBudget("one", "status: {currentHealthy: 2, desiredHealthy: 2}")}
	unmet := []any{aBudget("one", "status: {currentHealthy: 1, desiredHealthy: 2}")}
	stale := []any{aBudget("one", "metadata: {generation: 2}", "status: {observedGeneration: 1, disruptionsAllowed: 1}")}
	hostVolume := []any{
		over(&corev1.PersistentVolume{}, "metadata: {name: pv}, spec: {hostPath: {path: /d}}"),
		over(&corev1.PersistentVolumeClaim{}, "metadata: {namespace: ns, name: data}, spec: {volumeName: pv}"),
	}

	type pod = []string
	for name, c := range map[string]struct {
		web           pod
		others        []any
		keeps, reason string
	}{
		"do-not-disrupt":              {pod{protected}, nil, "KAGO", "do-not-disrupt"},
		"do-not-disrupt, DaemonSet":   {pod{protected, daemon}, nil, "KAGO", "do-not-disrupt"},
		"do-not-disrupt, static":      {pod{protected, static}, nil, "KAGO", "do-not-disrupt"},
		"do-not-disrupt, safe":        {pod{protected, evict("true")}, nil, "KAGO", "do-not-disrupt"},
		"do-not-disrupt, terminating": {pod{protected, ended(0)}, nil, "", ""},
		"do-not-disrupt, finished":    {pod{protected, "status: {phase: Failed}"}, nil, "", ""},
		"do-not-disrupt, false":       {pod{protectedFor("false")}, nil, "", ""},
		"a duration that runs":        {pod{protectedFor("90m"), started}, nil, "KAGO", "until 2026-01-01T12:30:00Z"},
		"a duration that is over":     {pod{protectedFor("1h"), started}, nil, "", ""},
		"a duration yet to start":     {pod{protectedFor("1h")}, nil, "KAGO", "do-not-disrupt=1h"},
		"a negative duration":         {pod{protectedFor("-1h")}, nil, "", ""},

		"not safe":                   {pod{evict("false")}, nil, "AGO", "safe-to-evict=false"},
		"not safe, DaemonSet":        {pod{evict("false"), daemon}, nil, "", ""},
		"not safe, static":           {pod{evict("false"), static}, nil, "", ""},
		"not safe, terminating":      {pod{evict("false"), ended(time.Minute)}, nil, "AG", "safe-to-evict=false"},
		"not safe, long terminating": {pod{evict("false"), ended(61 * time.Second)}, nil, "", ""},
		"on-completion":              {pod{evict("on-completion")}, nil, "AGO", "safe-to-evict=on-completion"},
		"on-completion, completed":   {pod{evict("on-completion"), "status: {phase: Succeeded}"}, nil, "", ""},

		"no owner":                {pod{bare}, nil, "AGO", "no owner"},
		"no owner, safe":          {pod{bare, evict("true")}, nil, "", ""},
		"marked as a DaemonSet's": {pod{bare, annotated("cluster-autoscaler.kubernetes.io/daemonset-pod", "true")}, nil, "", ""},
		"a custom controller":     {pod{custom}, nil, "AG", "Workflow"},
		"custom, safe":            {pod{custom, evict("true")}, nil, "", ""},

		"hostPath":             {pod{hostPath}, nil, "AO", "hostPath volume v"},
		"hostPath, safe":       {pod{hostPath, evict("true")}, nil, "", ""},
		"hostPath, listed":     {pod{hostPath, listed("x,v")}, nil, "", ""},
		"hostPath, not listed": {pod{both, listed("w")}, nil, "AO", "hostPath volume v"},
		"hostPath, read-only":  {pod{hostPath, readOnly}, nil, "A", "hostPath volume v"},
		"hostPath, DaemonSet":  {pod{hostPath, daemon}, nil, "", ""},
		"hostPath, claimed":    {pod{claims}, hostVolume, "AO", "hostPath volume v"},
		"claimed, safe":        {pod{claims, evict("true")}, hostVolume, "", ""},
		"emptyDir":             {pod{emptyDir}, nil, "A", "emptyDir volume v"},
		"emptyDir, in memory":  {pod{"spec: {volumes: [{name: v, emptyDir: {medium: Memory}}]}"}, nil, "", ""},
		"emptyDir, safe":       {pod{emptyDir, evict("true")}, nil, "", ""},
		"emptyDir, not listed": {pod{both, listed("v")}, nil, "A", "emptyDir volume w"},
		"listed, but no owner": {pod{hostPath, listed("v"), bare}, nil, "AGO", "no owner"},

		"kube-system":                 {pod{system(time.Hour)}, nil, "AG", "no disruption budget"},
		"kube-system, safe":           {pod{system(0), evict("true")}, nil, "", ""},
		"kube-system, with budget":    {pod{system(0)}, []any{aBudget("one", room, "metadata: {namespace: kube-system}")}, "", ""},
		"kube-system, old":            {pod{system(61 * time.Minute), emptyDir}, nil, "", ""},
		"kube-system, old, with data": {pod{system(2 * time.Hour), hostPath}, nil, "O", "hostPath"},
		"kube-system, old, not safe":  {pod{system(2 * time.Hour), evict("false")}, nil, "AGO", "safe-to-evict=false"},

		"no disruption left":         {pod{ready}, spent, "KAGO", "budget one, which allows no eviction"},
		"none left, safe":            {pod{ready, evict("true")}, spent, "KAGO", "budget one"},
		"none left, no status yet":   {pod{"status: {phase: Pending}"}, spent, "KAGO", "budget one"},
		"none left, Pending":         {pod{pending}, spent, "KAG", "budget one"},
		"none left, Pending, safe":   {pod{pending, evict("true")}, spent, "K", "budget one"},
		"none left, terminating":     {pod{ready, ended(time.Hour)}, spent, "", ""},
		"none left, DaemonSet":       {pod{ready, daemon}, spent, "K", "budget one"},
		"none left, tolerant daemon": {pod{ready, daemon, anywhere}, spent, "", ""},
		"none left, tolerant":        {pod{ready, anywhere}, spent, "AGO", "budget one"},
		"none left, static":          {pod{ready, static}, spent, "", ""},
		"unready, budget met":        {pod{unready}, met, "KAG", "budget one"},
		"unready, budget unmet":      {pod{unready}, unmet, "KAGO", "budget one"},
		"unready, AlwaysAllow":       {pod{unready}, lenient, "AG", "budget one"},
		"ready, AlwaysAllow":         {pod{ready}, lenient, "KAGO", "budget one"},
		"a stale budget":             {pod{ready}, stale, "KAGO", "until its status is up to date"},
		"two budgets":                {pod{unready}, two, "KAGO", "two disruption budgets"},
		"two budgets, Pending":       {pod{pending}, two, "K", "two disruption budgets"},

		"safe, but not to be judged": {pod{evict("true"), "spec: {schedulerName: volcano}"}, nil, "KAGO", "cannot judge"},
	} {
		t.Run(name, func(t *testing.T) {
			keeps := ""
			for _, kind := range kindsOfNode {
				objects := []any{aNode("a", kind.fields), aKeptNode("b"), aPod("web", "a", "cpu=1", c.web...)}
				if a := nodeIn(t, planOf(append(objects, c.others...)...), "a"); !a.Removable {
					keeps += kind.letter
					require.Contains(t, a.Reason, c.reason)
					require.Contains(t, a.Pod, "/web")
				}
			}
			require.Equal(t, c.keeps, keeps)
		})
	}
}

func TestANodeThatCanGoNamesTheGravestThingThatWasPassedOver(t *testing.T) {
	reason := func(node string, objects ...any) string {
		a := nodeIn(t, planOf(append(objects, aNode("a", kindsOfNode[0].fields, node), aKeptNode("b"))...), "a")
		require.True(t, a.Removable, a.Reason)
		return a.Reason
	}
	cache := aPod("cache", "a", "cpu=1", "spec: {volumes: [{name: tmp, emptyDir: {}}]}")
	require.Equal(t, "other nodes have room for its 1 pod, though pod ns/cache has the emptyDir volume tmp", reason("", cache))
	require.Equal(t, "other nodes have room for its 2 pods, though pod ns/debug has no owner to start it again",
		reason("", cache, aPod("debug", "a", "cpu=1", bare)))
	require.Contains(t, reason(annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"), cache), "which Karpenter ignores")
}

func TestWhatKeepsANodeWhateverRunsOnIt(t *testing.T) {
	const karpenter = "metadata: {labels: {karpenter.sh/nodepool: default}}"
	for reason, fields := range map[string][]string{
		"scale-down-disabled": {annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")},
		"do-not-disrupt":      {karpenter, annotated("karpenter.sh/do-not-disrupt", "true")},
		"still starting":      {karpenter, `metadata: {labels: {karpenter.sh/registered: "true"}}`},
		"Karpenter is still":  {karpenter, "spec: {taints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}"},
	} {
		a := nodeIn(t, planOf(aNode("a", fields...)), "a")
		require.False(t, a.Removable, reason)
		require.Contains(t, a.Reason, reason)
	}
	const initialized = `metadata: {labels: {karpenter.sh/registered: "true", karpenter.sh/initialized: "true"}}`
	require.Equal(t, 1, planOf(aNode("a", karpenter, initialized)).Removable())
}
