package resize

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

func size(cpu unit.Millicores, request, limit unit.Bytes) workload.Requirements {
	return workload.Requirements{Requests: unit.Resources{CPU: cpu, Memory: request * unit.Mi}, Limits: unit.Resources{Memory: limit * unit.Mi}}
}

func advised(r workload.Requirements) *annotation.Container {
	return &annotation.Container{Requests: r.Requests, Limits: r.Limits}
}

func TestTarget(t *testing.T) {
	warn := func(s *situation, growth unit.Bytes) {
		s.warning = &warning{limit: s.now.Limits.Memory, held: s.now.Limits.Memory * 9 / 10, growthPerSecond: growth}
	}
	killed := func(s *situation) {
		s.advice = advised(size(100, 300, 600))
		s.advice.LastOOM = &annotation.OOM{Floor: 300 * unit.Mi}
	}
	auto := func(s *situation) {
		s.policy.Mode, s.advice, s.settled = policy.Auto, advised(size(100, 40, 80)), true
	}
	for name, test := range map[string]struct {
		arrange func(*situation)
		want    workload.Requirements
		stopped string
	}{
		"advise never resizes":            {func(s *situation) { killed(s); warn(s, 0); s.policy.Mode = policy.Advise }, size(500, 100, 200), ""},
		"rescue leaves a healthy pod":     {func(s *situation) { auto(s); s.policy.Mode = policy.Rescue }, size(500, 100, 200), ""},
		"a kill raises memory only":       {killed, size(500, 300, 600), ""},
		"a kill adds no limit":            {func(s *situation) { killed(s); s.now = size(500, 100, 0) }, size(500, 300, 0), ""},
		"rescue never lowers":             {func(s *situation) { killed(s); s.now = size(500, 400, 800) }, size(500, 400, 800), ""},
		"a steady warning adds a quarter": {func(s *situation) { warn(s, 0) }, size(500, 125, 250), ""},
		"growth gets a minute's room":     {func(s *situation) { warn(s, 2*unit.Mi) }, size(500, 150, 300), ""},
		"a start-up's step is no growth":  {func(s *situation) { warn(s, unit.Gi); s.warning.held, s.warning.starting = 110*unit.Mi, true }, size(500, 125, 250), ""},
		"one step at most doubles":        {func(s *situation) { warn(s, unit.Gi) }, size(500, 200, 400), ""},
		"a repeated warning adds nothing": {func(s *situation) { warn(s, 0); s.now = size(500, 125, 250) }, size(500, 125, 250), ""},
		"the ratio is the template's":     {func(s *situation) { s.now = size(500, 100, 400); warn(s, 0) }, size(500, 250, 500), ""},
		"mem-max stops it":                {func(s *situation) { killed(s); s.policy.MemMax = 250 * unit.Mi }, size(500, 250, 250), "mem-max"},
		"the node stops it":               {func(s *situation) { killed(s); s.room = 500 * unit.Mi }, size(500, 300, 500), "node"},
		"the multiple stops it":           {func(s *situation) { s.now = size(500, 1600, 3200); warn(s, 0) }, size(500, 1600, 3200), "resize-max-ratio"},
		"a leak stops it":                 {func(s *situation) { killed(s); warn(s, 0); s.leak = true }, size(500, 100, 200), "leak"},
		"a leak is not lowered":           {func(s *situation) { auto(s); s.leak = true }, size(100, 100, 200), ""},
		"auto lowers":                     {auto, size(100, 40, 80), ""},
		"but not on provisional advice":   {func(s *situation) { auto(s); s.settled = false }, size(500, 100, 200), ""},
		"nor below the safe limit":        {func(s *situation) { auto(s); s.advice.SafeLimits.Memory = 90 * unit.Mi }, size(100, 40, 90), ""},
		"auto raises while it is halted":  {func(s *situation) { auto(s); s.advice.Requests.CPU, s.mayLower = 900, false }, size(900, 100, 200), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation{policy: policy.Default(), now: size(500, 100, 200), template: size(500, 100, 200), mayLower: true}
			s.policy.Mode = policy.Rescue
			test.arrange(&s)
			got := targetOf(s)
			assert.Equal(t, test.want, got.Requirements)
			assert.Contains(t, got.stopped, test.stopped)
			assert.Equal(t, test.stopped == "", got.stopped == "")
		})
	}
}

func TestDecreasesGoInBatchesAndStopAtHarm(t *testing.T) {
	p, w, now := pacer{workloads: map[workload.Ref]*pace{}}, &workload.Workload{Replicas: 20}, time.Unix(1e9, 0)
	take := func(pod string) bool { return p.take(w, pod, lowering{at: now, soak: time.Minute, throttled: 0.1}) }
	assert.Equal(t, []bool{true, true, false}, []bool{take("a"), take("b"), take("c")})
	now = now.Add(time.Minute)
	assert.True(t, take("c"))

	assert.False(t, p.hurt(w.Ref, "a", 0.12), "it was throttled before")
	assert.False(t, p.hurt(w.Ref, "d", 0.9), "it was not lowered")
	assert.True(t, p.hurt(w.Ref, "a", 0.3))
	assert.True(t, p.halt(w.Ref, now, time.Hour))
	now = now.Add(59 * time.Minute)
	p.expire(now)
	assert.False(t, take("d"))
	now = now.Add(time.Minute)
	assert.True(t, take("d"))
}
