package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

func (s *site) set(args ...string) {
	s.t.Helper()
	_, err := s.Kubectl(s.t.Context(), "", append([]string{"set", "-n", s.ns}, args...)...)
	require.NoError(s.t, err)
}

func TestANewProgramOrARaiseOutranksHistory(t *testing.T) {
	s := newSite(t)
	pod := s.deployment("web")
	s.feed(modest, pod)
	before := s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) {
		assert.Contains(c, a.Reason.CPU, "in 30 hours")
		assert.False(c, a.Provisional)
	})

	s.set("image", "deploy/web", "app=search:1")
	s.eventually(func(c *assert.CollectT) { assert.NotContains(c, s.annotations(c, "web"), annotation.CraneKey) })
	s.send(s.reportOf(time.Now().Add(-10*time.Minute), unit.Resources{CPU: 900, Memory: 200 * unit.Mi}, pod))
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) {
		assert.True(c, a.Provisional)
		assert.Greater(c, a.Requests.CPU, unit.Millicores(900))
	})

	require.NoError(t, s.aggregator.Stop())
	s.start()
	s.set("image", "deploy/web", "app=app:2")
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) {
		assert.False(c, a.Provisional, "a rollback has its history")
		assert.InEpsilon(c, float64(before.Requests.CPU), float64(a.Requests.CPU), 0.05)
	})

	require.NoError(t, s.aggregator.Stop())
	s.set("resources", "deploy/web", "--requests=cpu=4")
	out, _ := s.snug("apply", "deploy/web", "--dry-run")
	assert.Contains(t, out, "memory request")
	assert.NotContains(t, out, "cpu request", "though the advice is from before")
	s.start()
	s.advice("Deployment", "web", func(c *assert.CollectT, a annotation.Container) {
		assert.Equal(c, 4*unit.Core, a.Requests.CPU)
		assert.Less(c, a.Requests.Memory, 128*unit.Mi)
	})
	s.says(`recent raises +3\d{3}m`, "get")
}
