package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/service/waste"
	"github.com/snug-dev/snug/pkg/unit"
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

func TestMemoryWithoutPageCacheIsNeverAboveTheHighestWorkingSet(t *testing.T) {
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	newEnv(streams).printMemory(waste.Container{}, api.ContainerHistory{
		Memory: []api.Bin{{Value: float64(500 * unit.Mi), Share: 1}}, Hours: []api.Hour{{MemoryPeakBytes: int64(505 * unit.Mi)}},
		Unreclaimable: 510 * unit.Mi,
	}, time.Now())
	assert.Contains(t, out.String(), "highest 510Mi. Without page cache: 510Mi.")
}
