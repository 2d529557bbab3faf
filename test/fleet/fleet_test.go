package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/pkg/histogram"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func TestTheSeedDecidesTheReports(t *testing.T) {
	first := func(seed uint64) proto.Message {
		return Generate(seed, Size{Nodes: 2, Workloads: 5, Pods: 12}).Nodes[0].Report(noon, noon.Add(time.Minute))
	}
	assert.True(t, proto.Equal(first(1), first(1)))
	assert.False(t, proto.Equal(first(1), first(2)))
}

func TestPodsOfTheLargestFleetHaveNamesOfTheirOwn(t *testing.T) {
	names := map[[2]string]bool{}
	for _, node := range Generate(1, Size{Nodes: 5000, Workloads: 30_000, Pods: 150_000}).Nodes {
		for _, pod := range node.Pods {
			names[[2]string{pod.Workload.Namespace, pod.Name}] = true
		}
	}
	assert.Equal(t, 150_000, len(names))
}

func TestHistogramsCountEverySecond(t *testing.T) {
	node := Generate(1, Size{Nodes: 1, Workloads: 5, Pods: 12}).Nodes[0]
	require.Len(t, node.Pods, 12)
	for _, seconds := range []int{1, 7, 60, 61, 1234, 3600} {
		for _, pod := range node.Report(noon, noon.Add(time.Duration(seconds)*time.Second)).GetPods() {
			for _, usage := range pod.GetContainers() {
				var cpu, means histogram.Histogram
				require.NoError(t, cpu.Decode(usage.GetCpuHistogram()))
				require.NoError(t, means.Decode(usage.GetCpuMeansHistogram()))
				assert.EqualValues(t, seconds, cpu.Count())
				if seconds > 60 {
					assert.Equal(t, usage.GetSampledMillis(), means.Count())
				}
			}
		}
	}
}
