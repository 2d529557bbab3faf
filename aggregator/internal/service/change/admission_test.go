package change

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) {
	// The command line overrides both: -rapid.seed=0 draws a new seed.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	cluster.Main(m)
}

var sized = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// quantity is n millicores or n Mi.
func quantity(name corev1.ResourceName, n int) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *unit.Millicores(n).Quantity()
	}
	return *(unit.Bytes(n) * unit.Mi).Quantity()
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

func drawResources(t *rapid.T, guaranteed bool, scale int) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range sized {
		request := scale * rapid.SampledFrom([]int{200, 250, 333, 500, 1000}).Draw(t, "request")
		limit := request * rapid.SampledFrom([]int{200, 150, 110, 100, 300}).Draw(t, "percent") / 100
		shape := "limit"
		if !guaranteed {
			shape = rapid.SampledFrom([]string{"both", "both", "both", "request", "limit", "none", "zero"}).Draw(t, "shape")
		}
		switch shape {
		case "both":
			r.Requests[name], r.Limits[name] = quantity(name, request), quantity(name, limit)
		case "request":
			r.Requests[name] = quantity(name, request)
		case "limit":
			r.Limits[name] = quantity(name, limit)
		case "zero":
			r.Requests[name], r.Limits[name] = quantity(name, 0), quantity(name, limit)
		}
	}
	return r
}

func drawPod(t *rapid.T) (corev1.PodSpec, annotation.Recommendation) {
	var spec corev1.PodSpec
	var advice annotation.Recommendation
	guaranteed := oneIn(t, 4, "guaranteed")
	for i := range rapid.IntRange(1, 4).Draw(t, "containers") {
		c := corev1.Container{Name: fmt.Sprint("c", i), Image: "app", Resources: drawResources(t, guaranteed, 1)}
		if oneIn(t, 5, "heap") {
			c.Args = []string{"-Xms100m"}
		}
		if oneIn(t, 5, "gpu") {
			c.Resources.Limits["nvidia.com/gpu"] = resource.MustParse("1")
		}
		if i > 0 && oneIn(t, 2, "init") {
			if oneIn(t, 2, "sidecar") {
				c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
			spec.InitContainers = append(spec.InitContainers, c)
		} else {
			spec.Containers = append(spec.Containers, c)
		}
		amounts := func(label string) unit.Resources {
			cpu, memory := rapid.IntRange(0, 400).Draw(t, label), rapid.IntRange(0, 400).Draw(t, label)
			return unit.Resources{CPU: unit.Millicores(11 * cpu), Memory: unit.Bytes(memory) * 11_000_000}
		}
		a := annotation.Container{Name: c.Name, Requests: amounts("advised request")}
		if oneIn(t, 2, "advised limits") {
			a.Limits = amounts("advised limit")
		}
		advice.Containers = append(advice.Containers, a)
	}
	if oneIn(t, 6, "pod level") {
		spec.Resources = new(drawResources(t, guaranteed, 6))
		for name, amount := range spec.Resources.Requests {
			if amount.IsZero() {
				delete(spec.Resources.Requests, name)
			}
		}
	}
	return spec, advice
}

func drawLimitRange(t *rapid.T) corev1.LimitRangeSpec {
	var spec corev1.LimitRangeSpec
	for _, kind := range []corev1.LimitType{corev1.LimitTypeContainer, corev1.LimitTypePod} {
		item := corev1.LimitRangeItem{Type: kind}
		some := func(label string, amounts ...int) corev1.ResourceList {
			list := corev1.ResourceList{}
			for _, name := range sized {
				if oneIn(t, 3, label) {
					list[name] = quantity(name, rapid.SampledFrom(amounts).Draw(t, label))
				}
			}
			return list
		}
		if item.Min = some("min", 50, 150, 200); kind == corev1.LimitTypeContainer {
			item.Max, item.Default, item.DefaultRequest = some("max", 1000, 1500, 3000), some("default", 400, 1000), some("default request", 200, 400)
		} else {
			item.Max = some("max", 4000, 8000)
		}
		item.MaxLimitRequestRatio = corev1.ResourceList{}
		if oneIn(t, 3, "has ratio") {
			item.MaxLimitRequestRatio[rapid.SampledFrom(sized).Draw(t, "ratio of")] = resource.MustParse(rapid.SampledFrom([]string{"3", "2", "1.1", "2.007", "5"}).Draw(t, "ratio"))
		}
		if kind == corev1.LimitTypeContainer || oneIn(t, 3, "pod item") {
			spec.Limits = append(spec.Limits, item)
		}
	}
	return spec
}

func TestTheAPIServerAdmitsAPodOfWhateverIsApplied(t *testing.T) {
	c, ctx := cluster.Shared(t), t.Context()
	reading, err := workloads.New(c.Config)
	client := New(reading)
	require.NoError(t, err)
	var applied, refused int
	rapid.Check(t, func(r *rapid.T) {
		spec, advice := drawPod(r)
		limits := drawLimitRange(r)
		// Admission reads a new namespace's LimitRanges from storage, so it cannot lag behind.
		namespace, labels := c.Namespace(t), map[string]string{"app": "web"}
		_, err := c.Client.CoreV1().LimitRanges(namespace).Create(ctx, &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "rules"}, Spec: limits}, metav1.CreateOptions{})
		require.NoError(r, err)
		admit := func(spec corev1.PodSpec) (*corev1.Pod, error) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: spec}
			return c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		}
		deployments := c.Client.AppsV1().Deployments(namespace)
		template := func() corev1.PodSpec {
			deployment, err := deployments.Get(ctx, "web", metav1.GetOptions{})
			require.NoError(r, err)
			return deployment.Spec.Template.Spec
		}
		encoded, err := advice.Encode()
		require.NoError(r, err)
		_, err = deployments.Create(ctx, &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{annotation.Key: encoded}},
			Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
			},
		}, metav1.CreateOptions{})
		if err != nil && spec.Resources != nil && strings.Contains(err.Error(), "spec.resources") {
			r.Skip("the containers do not fit the pod level")
		}
		require.NoError(r, err)
		original := template()
		before, refusedBefore := admit(original)

		ref := workload.Ref{Group: "apps", Kind: "Deployment", Namespace: namespace, Name: "web"}
		change, err := client.Prepare(ctx, ref, Options{})
		if err != nil {
			require.ErrorAs(r, err, new(*plan.Refusal))
			require.Error(r, client.Commit(ctx, change))
			refused++
			return
		}
		if !change.Plan.Changed() {
			return
		}
		require.NoError(r, client.Commit(ctx, change))
		after, err := admit(template())
		require.NoError(r, err)
		applied++
		for i, got := range workload.FromPod(after).Containers {
			require.Equal(r, change.Plan.Containers[i].After, got.Requirements, "the pod gets what the diff showed")
		}
		if refusedBefore != nil {
			return
		}
		requireNoWorse(r, before, after)

		undo, err := client.Prepare(ctx, ref, Options{Undo: true})
		require.NoError(r, err)
		require.NoError(r, client.Commit(ctx, undo))
		require.True(r, equality.Semantic.DeepEqual(original, template()), "undo restores the template")
	})
	t.Logf("%d applied, %d refused", applied, refused)
	require.Greater(t, applied, refused/2, "a planner that refuses everything is safe too")
}

func requireNoWorse(t *rapid.T, before, after *corev1.Pod) {
	if before.Status.QOSClass != corev1.PodQOSBestEffort {
		require.Equal(t, before.Status.QOSClass, after.Status.QOSClass)
	}
	was := append(before.Spec.InitContainers, before.Spec.Containers...)
	for i, c := range append(after.Spec.InitContainers, after.Spec.Containers...) {
		require.Equal(t, was[i].Name, c.Name)
		require.Len(t, c.Resources.Limits, len(was[i].Resources.Limits), "no limit comes or goes")
		require.Equal(t, was[i].Resources.Limits["nvidia.com/gpu"], c.Resources.Limits["nvidia.com/gpu"])
		if len(c.Args) > 0 {
			require.GreaterOrEqual(t, c.Resources.Limits.Memory().Value(), was[i].Resources.Limits.Memory().Value(), "a fixed heap keeps its limit")
		}
	}
}
