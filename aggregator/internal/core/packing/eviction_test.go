package packing

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/test/cluster"
)

// A node that no autoscaler manages can go exactly when the real Eviction API would take its pod.
func TestBudgetsAreJudgedAsTheRealEvictionAPIJudgesThem(t *testing.T) {
	c, ctx := cluster.New(t), t.Context()
	require.NoError(t, c.CreateNamespace(ctx, "ns"))
	podAPI, budgetAPI := c.Client.CoreV1().Pods("ns"), c.Client.PolicyV1().PodDisruptionBudgets("ns")
	var pods []*corev1.Pod
	for i, status := range []string{ready, unready, pending} {
		p, err := podAPI.Create(ctx, aPod(fmt.Sprint("web-", i), "a", "cpu=1"), metav1.CreateOptions{})
		require.NoError(t, err)
		p, err = podAPI.UpdateStatus(ctx, over(p, status), metav1.UpdateOptions{})
		require.NoError(t, err)
		pods = append(pods, p)
	}
	evict := func(p *corev1.Pod) *rest.Request {
		dryRun := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Name: p.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
		}
		return c.Client.CoreV1().RESTClient().Post().Namespace("ns").Resource("pods").Name(p.Name).SubResource("eviction").
			Body(dryRun).MaxRetries(0)
	}

	const always, fresh = "spec: {unhealthyPodEvictionPolicy: AlwaysAllow}", "observedGeneration: 1, "
	for _, specs := range [][]string{{""}, {always}, {always, always}, {"spec: {selector: null}"}} {
		for _, status := range []string{
			fresh + "disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1",
			fresh + "currentHealthy: 1, desiredHealthy: 1",
			fresh + "currentHealthy: 1, desiredHealthy: 2",
			fresh + "currentHealthy: 0, desiredHealthy: 0",
			"disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1",
			"disruptionsAllowed: 1, currentHealthy: 1, desiredHealthy: 0",
		} {
			objects := []any{aNode("a"), aKeptNode("b")}
			for i, spec := range specs {
				b, err := budgetAPI.Create(ctx, aBudget(fmt.Sprint("b", i), spec), metav1.CreateOptions{})
				require.NoError(t, err)
				b, err = budgetAPI.UpdateStatus(ctx, over(b, "status: {"+status+"}"), metav1.UpdateOptions{})
				require.NoError(t, err)
				objects = append(objects, b)
			}
			for _, p := range pods {
				refusal := evict(p).Do(ctx).Error()
				a := nodeIn(t, planOf(append(objects, p)...), "a")
				require.Equal(t, refusal == nil, a.Removable, "%s under %q with %s: %v, but %s", p.Name, specs, status, refusal, a.Reason)
			}
			require.NoError(t, budgetAPI.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	}
}
