package writeback

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const percentageScript = `use charts/web
deploy shop helm template one charts/web -f one.yaml
advise one-web app 600m -
scale one-web HorizontalPodAutoscaler one-web cpu 50 83 500m
-- one.yaml --
resources: {requests: {cpu: 1}}
autoscaling: {enabled: true}
`

func TestAPercentageRisesOnlyOnceTheSmallerRequestHasRolledOut(t *testing.T) {
	t.Parallel()
	s := load(t, percentageScript, "helm")
	old := s.advise(s.deploy())
	require.NoError(t, s.prepare(old).Write())
	halfway := s.read("one.yaml")
	assert.Regexp(t, `^resources: {requests: {cpu: 600m}}\nautoscaling: {enabled: true}\n# snug will raise .*\n$`, halfway)

	// Advice now starts from the lowered scale point, and would lower the request again and again.
	next := s.advise(s.deploy())
	smaller := next[0].Containers["app"]
	smaller.Requests.CPU = 360
	next[0].Containers["app"] = smaller
	next[0].Object.Object["status"] = map[string]any{"replicas": 5, "updatedReplicas": 3}
	for _, workloads := range [][]Workload{old, next} {
		plan := s.prepare(workloads)
		assert.Empty(t, plan.Diff())
		assert.Contains(t, plan.Results[0].Later, "rises to 83%")
	}

	next[0].Object.Object["status"] = map[string]any{"replicas": 5, "updatedReplicas": 5}
	assert.Equal(t, s.prepare(next).Diff(), s.prepare([]Workload{{Object: next[0].Object}}).Diff(), "with no new advice")
	require.NoError(t, s.prepare(next).Write())
	assert.Equal(t, "resources: {requests: {cpu: 600m}}\nautoscaling: {enabled: true, targetCPUUtilizationPercentage: 83}\n", s.read("one.yaml"))
}

func TestAPercentageThatFallsGoesWithItsRequest(t *testing.T) {
	t.Parallel()
	s := load(t, percentageScript, "helm")
	workloads := s.advise(s.deploy())
	larger := workloads[0].Containers["app"]
	larger.Requests.CPU, workloads[0].Scalers[0].Metrics[0].To = 1250, 40
	workloads[0].Containers["app"] = larger
	require.NoError(t, s.prepare(workloads).Write())
	assert.Equal(t, "resources: {requests: {cpu: 1250m}}\nautoscaling: {enabled: true, targetCPUUtilizationPercentage: 40}\n", s.read("one.yaml"))
}

func TestAReminderLapsesIfSomeoneChangesTheRequest(t *testing.T) {
	t.Parallel()
	s := load(t, percentageScript+"# snug will raise the cpu target of HorizontalPodAutoscaler one-web from 50% to 90% once shop/one-web runs with app cpu request 550m\n", "helm")
	require.NoError(t, s.prepare(s.advise(s.deploy())).Write())
	assert.NotContains(t, s.read("one.yaml"), "90%")
	assert.Contains(t, s.read("one.yaml"), "to 83% once")
}
