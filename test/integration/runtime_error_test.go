package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/unit"
)

func TestAKillDuringARescueDoesNotHoldTheNextOneBack(t *testing.T) {
	s := newSite(t, "--resize", "--set=mode=rescue")
	pod := s.pod(s.deployment("web"), "web", "")
	s.send(warningOf(pod))
	s.eventually(func(c *assert.CollectT) { assert.NotEqual(c, asCreated, sizesOf(s.podObject(c, pod))) })
	s.setStatus(pod, `{conditions: [{type: PodResizeInProgress, status: "True", reason: Error, message: cannot update a deleted process}],
  containerStatuses: [{name: app, resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}}]}`)
	s.event(s.ns, "web", "ResizeFailed", "deleted process")

	s.send(killOf(pod, 256*unit.Mi, time.Now()))
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, "500m 356Mi 712Mi", sizesOf(s.podObject(c, pod))) })
}
