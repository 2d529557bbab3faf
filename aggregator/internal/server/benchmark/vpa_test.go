package benchmark

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
	"github.com/snug-dev/snug/test/tools"
)

const vpaModule = "k8s.io/autoscaler/vertical-pod-autoscaler@v1.8.0"

var vpaResource = schema.GroupVersionResource{Group: "autoscaling.k8s.io", Version: "v1", Resource: "verticalpodautoscalers"}

// BenchmarkHeadlineVPA runs VPA's recommender beside the aggregator, each with its defaults, on one API server with
// 3,000 workloads and the same usage.
func BenchmarkHeadlineVPA(b *testing.B) {
	r, f := newRig(b, 500, true), figures{}
	r.start()
	require.NoError(b, r.connectAgents(b.Context()))
	vpaAddress := r.startVPA()
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var agents errgroup.Group
	agents.Go(func() error { return r.agents.live(ctx, nil) })
	r.awaitPublished()
	r.until(func(map[string]float64) bool { return r.advisedByVPA() == len(r.fleet.Workloads) })

	r.say("both have advised every workload")
	sides := map[string]string{"snug": r.listen, "vpa": vpaAddress}
	before, began := map[string]float64{}, time.Now()
	for side, address := range sides {
		before[side] = r.scrape(address)[cpuSeconds]
	}
	for range checkpointInterval / (15 * time.Second) {
		<-time.After(15 * time.Second)
		for side, address := range sides {
			m := r.scrape(address)
			f[side+"_cpu_cores"] = (m[cpuSeconds] - before[side]) / time.Since(began).Seconds()
			f[side+"_rss_mib"] = max(f[side+"_rss_mib"], m[rssBytes]/mib)
		}
	}
	f["vpa_cpu_ratio"], f["vpa_rss_ratio"] = f["vpa_cpu_cores"]/f["snug_cpu_cores"], f["vpa_rss_mib"]/f["snug_rss_mib"]

	var ours, theirs []time.Duration
	var kills errgroup.Group
	enough := make(chan struct{})
	time.AfterFunc(time.Minute, func() { close(enough) })
	kills.Go(func() (err error) { ours, err = r.timeKills(ctx, enough); return err })
	kills.Go(func() (err error) { theirs, err = r.timeKillsForVPA(ctx); return err })
	require.NoError(b, kills.Wait())
	f["snug_oom_p50_seconds"], f["vpa_oom_p50_seconds"] = ours[len(ours)/2].Seconds(), theirs[len(theirs)/2].Seconds()
	stop()
	require.NoError(b, agents.Wait())
	f.report(b)
}

// buildVPA builds inside the module, which `go install` refuses for its exclude directives.
func buildVPA(dir string) error {
	text, err := tools.Output(exec.Command("go", "mod", "download", "-json", vpaModule))
	if err != nil {
		return err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(text), &module); err != nil {
		return err
	}
	if err := tools.Run("go", "-C", module.Dir, "build", "-o", filepath.Join(dir, "recommender"), "./pkg/recommender"); err != nil {
		return err
	}
	return tools.Run("cp", filepath.Join(module.Dir, "deploy", "vpa-v1-crd-gen.yaml"), filepath.Join(dir, "crds.yaml"))
}

// startVPA returns the address of its metrics.
func (r *rig) startVPA() string {
	dir, err := tools.Cached(filepath.Base(vpaModule), buildVPA)
	require.NoError(r.b, err)
	crds, err := os.ReadFile(filepath.Join(dir, "crds.yaml"))
	require.NoError(r.b, err)
	require.NoError(r.b, r.cluster.Apply(r.b.Context(), string(crds)))
	_, err = r.cluster.Kubectl(r.b.Context(), "", "wait", "--for=condition=Established", "crd", "--all")
	require.NoError(r.b, err)
	for _, w := range r.fleet.Workloads {
		_, err := r.cluster.Dynamic.Resource(vpaResource).Namespace(w.Namespace).Create(r.b.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": vpaResource.GroupVersion().String(), "kind": "VerticalPodAutoscaler", "metadata": map[string]any{"name": w.Name},
			"spec": map[string]any{
				"targetRef":    map[string]any{"apiVersion": "apps/v1", "kind": w.Kind, "name": w.Name},
				"updatePolicy": map[string]any{"updateMode": "Off"},
			},
		}}, metav1.CreateOptions{})
		require.NoError(r.b, err)
	}
	r.cluster.ServePodMetrics(r.b, r.podMetrics)
	address := cluster.FreeAddress()
	process := cluster.Run(r.b, exec.Command(filepath.Join(dir, "recommender"), "--kubeconfig", r.cluster.Kubeconfig, "--address", address))
	require.NoError(r.b, process.AwaitHTTP(r.b.Context(), "http://"+address+"/metrics"))
	return address
}

// podMetrics are the last minute of what the agents report.
func (r *rig) podMetrics(*http.Request) (items []string) {
	now := time.Now().UTC().Truncate(time.Second)
	for w, pods := range replicasOf(r.fleet) {
		for _, pod := range pods {
			containers := make([]string, len(w.Containers))
			for i, c := range w.Containers {
				u := pod.Usage(i, now.Add(-time.Minute), now)
				containers[i] = fmt.Sprintf(`{"name": %q, "usage": {"cpu": "%du", "memory": "%d"}}`, c.Name, u.GetCpuMicros()/60, u.GetWorkingSetPeakBytes())
			}
			items = append(items, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q}, "timestamp": %q, "window": "1m", "containers": [%s]}`,
				w.Namespace, pod.Name, now.Format(time.RFC3339), strings.Join(containers, ",")))
		}
	}
	return items
}

// advisedByVPA is slow on purpose: each call lists every object.
func (r *rig) advisedByVPA() (n int) {
	<-time.After(10 * time.Second)
	list, err := r.cluster.Dynamic.Resource(vpaResource).List(r.b.Context(), metav1.ListOptions{})
	require.NoError(r.b, err)
	for _, object := range list.Items {
		if memoryTarget(&object) > 0 {
			n++
		}
	}
	return n
}

func memoryTarget(vpa *unstructured.Unstructured) unit.Bytes {
	containers, _, _ := unstructured.NestedSlice(vpa.Object, "status", "recommendation", "containerRecommendations")
	for _, c := range containers {
		if c := c.(map[string]any); c["containerName"] == "app" {
			text, _, _ := unstructured.NestedString(c, "target", "memory")
			return unit.Bytes(new(resource.MustParse(text)).Value())
		}
	}
	return 0
}

// timeKillsForVPA writes a kill into a pod's status each second for a minute, as a kubelet would once it has restarted
// the container. It takes workloads of one pod, whose advice one kill is sure to raise.
func (r *rig) timeKillsForVPA(ctx context.Context) ([]time.Duration, error) {
	var victims []fleet.Pod
	for w, pods := range replicasOf(r.fleet) {
		if len(victims) < 60 && len(pods) == 1 && w.Containers[0].Requests.Memory >= 2*w.Containers[0].Usage.Memory+256*unit.Mi {
			victims = append(victims, pods[0])
		}
	}
	took := make([]time.Duration, len(victims))
	var group errgroup.Group
	for i, pod := range victims {
		<-time.After(time.Minute / time.Duration(len(victims)))
		group.Go(func() (err error) { took[i], err = r.timeKillForVPA(ctx, pod); return err })
	}
	err := group.Wait()
	slices.Sort(took)
	return took, err
}

func (r *rig) timeKillForVPA(ctx context.Context, pod fleet.Pod) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	w := pod.Workload
	began := time.Now()
	for restarts := range 2 { // VPA looks for a count that has risen between two running states
		status := fmt.Appendf(nil, `{"status": {"containerStatuses": [{"name": "app", "restartCount": %d, "state": {"running": {}},
			"lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": %q}}}]}}`, restarts, began.UTC().Format(time.RFC3339))
		if _, err := r.cluster.Client.CoreV1().Pods(w.Namespace).Patch(ctx, pod.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status"); err != nil {
			return 0, err
		}
	}
	vpas := r.cluster.Dynamic.Resource(vpaResource).Namespace(w.Namespace)
	if err := wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		vpa, err := vpas.Get(ctx, w.Name, metav1.GetOptions{})
		return err == nil && memoryTarget(vpa) > w.Containers[0].Requests.Memory, err
	}); err != nil {
		return 0, fmt.Errorf("wait for VPA to raise %s: %w", w.Name, err)
	}
	return time.Since(began), nil
}
