package change

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

func TestEachStrategysSurge(t *testing.T) {
	for _, c := range []struct {
		fields, note                string
		running, surge, unavailable int
	}{
		{"kind: Deployment, spec: {replicas: 10, strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}", "", 10, 3, 2},
		{"kind: Deployment, spec: {replicas: 10, paused: true, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}", "paused", 10, 1, 0},
		{"kind: Deployment, spec: {replicas: 10, strategy: {type: Recreate}}", "all the pods stop", 10, 0, 10},
		{"kind: StatefulSet, spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}", "partition is 2", 3, 0, 1},
		{"kind: StatefulSet, spec: {replicas: 3, updateStrategy: {type: OnDelete}}", "until it is deleted", 3, 0, 1},
		{"kind: DaemonSet, spec: {updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}}, status: {desiredNumberScheduled: 15}", "", 15, 2, 0},
		{"kind: CronJob, spec: {schedule: '@daily', jobTemplate: {spec: {parallelism: 4}}}, status: {active: [{name: run}]}", "", 4, 0, 0},
		{"kind: Rollout, spec: {replicas: 4, strategy: {blueGreen: {}}}", "", 4, 4, 0},
		{"kind: Rollout, spec: {replicas: 4, strategy: {canary: {maxSurge: 2}}}", "", 4, 2, 1},
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: v1, "+c.fields+"}"), object))
		w, err := workload.FromObject(object)
		require.NoError(t, err)
		rollout, _, notes := rolloutOf(object, w)
		assert.Equal(t, plan.Rollout{Running: c.running, Surge: c.surge, Unavailable: c.unavailable}, rollout, c.fields)
		assert.Equal(t, c.note == "", len(notes) == 0, c.fields)
		assert.Contains(t, strings.Join(notes, "\n"), c.note)
	}
}
