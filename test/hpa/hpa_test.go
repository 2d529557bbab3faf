package hpa

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// loadAt is a day's shape, from 0.6 cores at midnight to 6 at noon.
func loadAt(hour int) unit.Millicores {
	return unit.Millicores(3300 - 2700*math.Cos(2*math.Pi*float64(hour)/24))
}

// day returns each Deployment's replicas in each hour.
func (s *site) day(names ...string) map[string][]int {
	replicas := map[string][]int{}
	for hour := range 24 {
		s.load.Store(int64(loadAt(hour)))
		for _, name := range names {
			replicas[name] = append(replicas[name], s.settle(name))
		}
	}
	return replicas
}

// fewestDuring returns the fewest replicas that a Deployment is given while a function runs.
func (s *site) fewestDuring(name string, run func()) int {
	watch, err := s.Client.AppsV1().Deployments(namespace).Watch(s.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0"})
	require.NoError(s.t, err)
	fewest := make(chan int)
	go func() {
		least := math.MaxInt
		for event := range watch.ResultChan() {
			if deployment, ok := event.Object.(*appsv1.Deployment); ok {
				least = min(least, int(*deployment.Spec.Replicas))
			}
		}
		fewest <- least
	}()
	run()
	watch.Stop()
	least := <-fewest
	require.Less(s.t, least, math.MaxInt, "the watch saw nothing")
	return least
}

func sum(replicas []int) (total float64) {
	for _, n := range replicas {
		total += float64(n)
	}
	return total
}

// prove returns the core-hours that are reserved after the change, as a share of those before.
func prove(t testing.TB) float64 {
	s := newSite(t)
	s.deploy("web", unit.Core)
	before := s.day("web")["web"]
	request := s.advise("web", before).WithHPA.Containers["app"].Requests.CPU
	snug := func() string {
		out, err := cluster.Command(t, "snug", "apply", "deploy/web", "--with-hpa", "--yes", "-n", namespace, "--kubeconfig", s.Kubeconfig).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}

	s.deploy("naive", unit.Core)
	s.load.Store(int64(loadAt(6)))
	running := s.settle("web")
	s.settle("naive")
	s.startTime.Store(int64(2 * time.Second))
	fewest := s.fewestDuring("web", func() {
		t.Log(snug())
		s.settle("web")
	})
	assert.GreaterOrEqual(t, fewest, running, "during a slow rollout")
	assert.Contains(t, snug(), "unchanged")

	assert.Less(t, s.fewestDuring("naive", func() {
		for _, change := range [][]string{
			{"set", "resources", "deploy/naive", "--requests=cpu=" + request.String()},
			{"patch", "hpa/naive", "--type=json", "-p", `[{"op": "add", "path": "/spec/metrics/0/resource/target/averageUtilization", "value": 80}]`},
			{"rollout", "status", "deploy/naive"},
		} {
			_, err := s.Kubectl(t.Context(), "", append(change, "-n", namespace)...)
			require.NoError(t, err)
		}
	}), running, "both written at once")

	s.startTime.Store(0)
	s.deploy("alone", request)
	after := s.day("web", "alone")
	t.Logf("before %v\nafter  %v\nalone  %v", before, after["web"], after["alone"])
	assert.InDeltaSlice(t, before, after["web"], 1)
	assert.Greater(t, sum(after["alone"]), 1.3*sum(before), "the request alone")
	return sum(after["web"]) * float64(request) / (sum(before) * float64(unit.Core))
}

func TestReplicasFollowTheLoadAsBeforeAndReserveLess(t *testing.T) {
	assert.LessOrEqual(t, prove(t), 0.65)
}

func BenchmarkHeadlineHPA(b *testing.B) { b.ReportMetric(prove(b), "hpa_reserved_ratio") }
