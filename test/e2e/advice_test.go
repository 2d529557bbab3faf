//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/unit"
)

func (s *site) knownLoads(t *testing.T) {
	// No two ranges of memory overlap, so advice on the wrong workload cannot pass.
	for kind, use := range map[string]unit.Resources{
		"Deployment":  {CPU: 80, Memory: 320 * unit.Mi},
		"StatefulSet": {CPU: 40, Memory: 160 * unit.Mi},
		"CronJob":     {CPU: 60, Memory: 80 * unit.Mi},
		"DaemonSet":   {CPU: 20, Memory: 32 * unit.Mi},
	} {
		together(t, kind, func(t *testing.T) {
			args := fmt.Sprintf("hold=%v cpu=%dm", use.Memory, use.CPU)
			if kind == "CronJob" {
				args += " wait=2m exit"
			}
			w := s.start(t, workload{kind: kind, args: args, resources: "{requests: {cpu: 10m, memory: 16Mi}}"})
			advice, crane := w.awaitAdvice(t, "settled advice", settled)

			// Under emulation the program's own timers add tens of millicores, and its start, which counts towards
			// a job, whole seconds.
			most := 2 * (use.CPU + 60)
			if kind == "CronJob" {
				most = unit.Core
			}
			assert.GreaterOrEqual(t, advice.Requests.CPU, use.CPU*9/10)
			assert.LessOrEqual(t, advice.Requests.CPU, most)
			assert.GreaterOrEqual(t, advice.Requests.Memory, use.Memory)
			assert.Less(t, advice.Requests.Memory, 2*use.Memory)
			assert.Zero(t, advice.Limits, "no limit stays no limit")
			assert.Equal(t, advice.Requests, crane)
			assert.Contains(t, s.snug(t, "get", "-n", w.namespace), name)
			assert.Equal(t, kind, s.kubectl(t, "get", "recommendations", "-n", w.namespace, "-o=jsonpath={.items[*].spec.targetRef.kind}"))

			w.requireTemplateUntouched(t)
			if kind == "CronJob" {
				return
			}
			pods, err := s.pods(t.Context(), w.namespace, "")
			require.NoError(t, err)
			require.NotEmpty(t, pods)
			h := w.awaitHistory(t, time.Time{})
			for _, pod := range pods {
				assert.False(t, pod.CreationTimestamp.After(h.FirstSample.Add(time.Minute)), "%s is a replacement", pod.Name)
				assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
			}
		})
	}
}
