package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExplainSaysHowTheLimitComesAboutAndWhereThePlanDeparts(t *testing.T) {
	s := newSite(t)
	s.workload(fixture{advice: "[{name: app, requests: {cpu: 125m, memory: 12345Mi}, safeLimits: {memory: 13Gi}, reason: {cpu: 125m for a risk.}}]"})
	s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: floor}, spec: {limits: [{type: Container, min: {cpu: 500m}}]}}")
	text := strings.Join(strings.Fields(s.ok("explain", "deploy/web")), " ")
	assert.Contains(t, text, "request 1 → 500m limit 2 → 1 125m for a risk. The advice is a request of 125m, but the plan departs from it")
	assert.Contains(t, text, "request 1Gi → 12345Mi limit 2Gi → 24690Mi The new limit of 24690Mi keeps today's ratio of 2 times the request. "+
		"The lowest limit that its usage allows is 13Gi.")
	assert.Regexp(t, "Notes on the plan ! .*LimitRange floor", text)
}
