package target

import (
	"testing"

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
	warn := func(s *Situation, growth unit.Bytes) {
		s.Warning = &Warning{limit: s.Now.Limits.Memory, held: s.Now.Limits.Memory * 9 / 10, growthPerSecond: growth}
	}
	killed := func(s *Situation) {
		s.Advice = advised(size(100, 300, 600))
		s.Advice.LastOOM = &annotation.OOM{Floor: 300 * unit.Mi}
	}
	auto := func(s *Situation) {
		s.Policy.Mode, s.Advice = policy.Auto, advised(size(100, 40, 80))
	}
	for name, test := range map[string]struct {
		arrange func(*Situation)
		want    workload.Requirements
		stopped string
	}{
		"advise never resizes":            {func(s *Situation) { killed(s); warn(s, 0); s.Policy.Mode = policy.Advise }, size(500, 100, 200), ""},
		"rescue leaves a healthy pod":     {func(s *Situation) { auto(s); s.Policy.Mode = policy.Rescue }, size(500, 100, 200), ""},
		"a kill raises memory only":       {killed, size(500, 300, 600), ""},
		"a kill adds no limit":            {func(s *Situation) { killed(s); s.Now = size(500, 100, 0) }, size(500, 300, 0), ""},
		"rescue never lowers":             {func(s *Situation) { killed(s); s.Now = size(500, 400, 800) }, size(500, 400, 800), ""},
		"a steady warning adds a quarter": {func(s *Situation) { warn(s, 0) }, size(500, 125, 250), ""},
		"growth gets a minute's room":     {func(s *Situation) { warn(s, 2*unit.Mi) }, size(500, 150, 300), ""},
		"a start-up's step is no growth":  {func(s *Situation) { warn(s, unit.Gi); s.Warning.held, s.Warning.starting = 110*unit.Mi, true }, size(500, 125, 250), ""},
		"one step at most doubles":        {func(s *Situation) { warn(s, unit.Gi) }, size(500, 200, 400), ""},
		"a repeated warning adds nothing": {func(s *Situation) { warn(s, 0); s.Now = size(500, 125, 250) }, size(500, 125, 250), ""},
		"the ratio is the template's":     {func(s *Situation) { s.Now = size(500, 100, 400); warn(s, 0) }, size(500, 250, 500), ""},
		"mem-max stops it":                {func(s *Situation) { killed(s); s.Policy.MemMax = 250 * unit.Mi }, size(500, 250, 250), "mem-max"},
		"the node stops it":               {func(s *Situation) { killed(s); s.Room = 500 * unit.Mi }, size(500, 300, 500), "node"},
		"the multiple stops it":           {func(s *Situation) { s.Now = size(500, 1600, 3200); warn(s, 0) }, size(500, 1600, 3200), "resize-max-ratio"},
		"a leak stops it":                 {func(s *Situation) { killed(s); warn(s, 0); s.Leak = true }, size(500, 100, 200), "leak"},
		"a leak is not lowered":           {func(s *Situation) { auto(s); s.Leak = true }, size(100, 100, 200), ""},
		"auto lowers":                     {auto, size(100, 40, 80), ""},
		"but not on provisional advice":   {func(s *Situation) { auto(s); s.Advice.Provisional = true }, size(500, 100, 200), ""},
		"nor below the safe limit":        {func(s *Situation) { auto(s); s.Advice.SafeLimits.Memory = 90 * unit.Mi }, size(100, 40, 90), ""},
		"auto raises while it is halted":  {func(s *Situation) { auto(s); s.Advice.Requests.CPU, s.MayLower = 900, false }, size(900, 100, 200), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := Situation{Policy: policy.Default(), Now: size(500, 100, 200), Template: size(500, 100, 200), MayLower: true}
			s.Policy.Mode = policy.Rescue
			test.arrange(&s)
			got := Of(s)
			assert.Equal(t, test.want, got.Requirements)
			assert.Contains(t, got.Stopped, test.stopped)
			assert.Equal(t, test.stopped == "", got.Stopped == "")
		})
	}
}
