//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/unit"
)

func (s *site) limits(t *testing.T) {
	const load = "hold=64Mi cpu=10m"
	together(t, "AboveItsRequestStays", func(t *testing.T) {
		w := s.start(t, workload{args: load, resources: "{requests: {cpu: 10m, memory: 256Mi}, limits: {memory: 512Mi}}"})
		advice, crane := w.awaitAdvice(t, "settled advice", settled)
		assert.Less(t, advice.Requests.Memory, 128*unit.Mi)
		assert.Equal(t, 512*unit.Mi, advice.Limits.Memory)
		assert.GreaterOrEqual(t, 2*crane.Memory, 3*64*unit.Mi, "a tool that keeps the ratio keeps the margin")
	})
	together(t, "EqualToItsRequestFallsToThreeTimesThePeak", func(t *testing.T) {
		w := s.start(t, workload{args: load, resources: "{requests: {cpu: 10m, memory: 384Mi}, limits: {memory: 384Mi}}"})
		advice, _ := w.awaitAdvice(t, "settled advice", settled)
		assert.Equal(t, "other", advice.Runtime)
		assert.Equal(t, advice.Limits.Memory, advice.Requests.Memory)
		assert.GreaterOrEqual(t, advice.Limits.Memory, 3*64*unit.Mi)
		assert.Less(t, advice.Limits.Memory, 3*96*unit.Mi)
	})
}
