package recommend

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/heap"
	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const mi = unit.Mi

var epoch = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

// TestMain fixes the seed. -rapid.seed=0 on the command line tries a new one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A world is one workload, with a clock that usage moves on.
type world struct {
	Input
	t         require.TestingT
	published Published
	kills     int
}

// newWorld has one container, app, with these requests and limits.
func newWorld(t require.TestingT, requests, limits unit.Resources) *world {
	w := &world{t: t, Input: Input{
		Workload: &workload.Workload{TemplatePath: []string{"spec", "template"}},
		Series:   map[string]*history.Series{},
		Now:      epoch,
	}}
	w.set()
	return w.with("app", annotation.RoleApp, requests, limits)
}

var none unit.Resources

func res(cpu unit.Millicores, memory unit.Bytes) unit.Resources {
	return unit.Resources{CPU: cpu, Memory: memory}
}

func (w *world) with(name string, role annotation.Role, requests, limits unit.Resources) *world {
	w.Workload.Containers = append(w.Workload.Containers, workload.Container{
		Name: name, Role: role, Requirements: workload.Requirements{Requests: requests, Limits: limits},
	})
	return w
}

// set replaces the policy with settings such as "limits=keep" or "proxy.ignore=true".
func (w *world) set(settings ...string) *world {
	annotations := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		annotations[policy.AnnotationPrefix+key] = value
	}
	layer, _, err := policy.ParseAnnotations(annotations)
	require.NoError(w.t, err)
	w.Policy = func(container string) policy.Policy { return policy.Resolve(container, policy.Layer{}, layer) }
	return w
}

func (w *world) series(name string) *history.Series {
	if w.Series[name] == nil {
		w.Series[name] = &history.Series{}
	}
	return w.Series[name]
}

// A load is what a container does in one window. Fields left out mean app, a minute, and no bursts or cache.
type load struct {
	name          string
	role          report.Role
	startup       bool
	seconds       uint64
	cpu, burst    unit.Millicores
	burstSeconds  uint64
	memory, cache unit.Bytes
	// throttled, cpuWait and memoryWait are percentages.
	throttled, cpuWait, memoryWait uint64
	// has is what the pod reports as enforced.
	has workload.Requirements
	// runtime is told unless untold is set. heap and repository are from the pod's own spec.
	runtime    report.Runtime
	untold     bool
	heap       heap.Settings
	repository uint32
}

func (l load) usage() *report.Usage {
	seconds := cmp.Or(l.seconds, 60)
	var cpu, memory histogram.Histogram
	cpu.Add(int64(l.cpu), seconds-l.burstSeconds)
	cpu.Add(int64(l.burst), l.burstSeconds)
	memory.Add(int64(l.memory+l.cache), seconds)
	runtimes := []report.Runtime{l.runtime}
	if l.untold {
		runtimes = nil
	}
	return &report.Usage{
		Container: &report.Container{
			Runtimes: runtimes, Heap: l.heap.Report(), ImageRepositoryHash: l.repository,
			Role: l.role, CpuRequestMillicores: int64(l.has.Requests.CPU), CpuLimitMillicores: int64(l.has.Limits.CPU),
			MemoryRequestBytes: int64(l.has.Requests.Memory), MemoryLimitBytes: int64(l.has.Limits.Memory),
		},
		Startup: l.startup, SampledMillis: 1000 * seconds,
		CpuMicros:    1000 * (uint64(l.cpu)*(seconds-l.burstSeconds) + uint64(l.burst)*l.burstSeconds),
		CpuHistogram: cpu.Encode(nil), MemoryHistogram: memory.Encode(nil), CpuPeakMillicores: int64(max(l.cpu, l.burst)),
		WorkingSetPeakBytes: int64(l.memory + l.cache), UnreclaimablePeakBytes: int64(l.memory),
		Periods: 10 * seconds, ThrottledPeriods: seconds * l.throttled / 10,
		CpuPressureMicros: seconds * l.cpuWait * 10_000, MemoryPressureMicros: seconds * l.memoryWait * 10_000,
	}
}

// runEvery reports each load once an interval, for a span of time.
func (w *world) runEvery(interval, span time.Duration, loads ...load) *world {
	for _, l := range loads {
		u := l.usage()
		for at := time.Duration(0); at < span; at += interval {
			start := w.Now.Add(at)
			w.series(cmp.Or(l.name, "app")).Of(u.GetContainer()).Add(start, start.Add(time.Duration(u.GetSampledMillis())*time.Millisecond), u)
		}
	}
	return w.wait(span)
}

// run samples one minute in ten, which is quicker and gives the same shares.
func (w *world) run(span time.Duration, loads ...load) *world {
	return w.runEvery(10*time.Minute, span, loads...)
}

func (w *world) wait(span time.Duration) *world {
	w.Now = w.Now.Add(span)
	for name, series := range w.Series {
		series.Expire(w.Now, Retention(w.Input, name))
	}
	return w
}

// kill records a kill of app, now, in a container of its own.
func (w *world) kill(k *report.Kill) *world {
	w.kills++
	k.ContainerId, k.Ordinal, k.UnixNanos = fmt.Sprint("container", w.kills), 1, w.Now.UnixNano()
	w.series("app").AddKill(k)
	return w
}

func (w *world) killAt(limit unit.Bytes) *world {
	return w.kill(&report.Kill{LimitBytes: int64(limit)})
}

func (w *world) advice(name string) annotation.Container {
	c := Advise(w.Input).Container(name)
	require.NotNil(w.t, c, "no advice for %s", name)
	return *c
}

func (w *world) app() annotation.Container { return w.advice("app") }

func (w *world) crane() []annotation.CraneContainer {
	return Crane(Advise(w.Input), w.Input).Containers
}

// publish settles the advice of the moment, and reports whether that is a write.
func (w *world) publish() (changed bool) {
	w.published, changed = Settle(w.published, Advise(w.Input), w.Input)
	return changed
}

// apply puts advice into the template.
func (w *world) apply(advice annotation.Recommendation) {
	for _, c := range advice.Containers {
		w.Workload.Container(c.Name).Requirements = workload.Requirements{Requests: c.Requests, Limits: c.Limits}
	}
}

func between[T amount](t require.TestingT, least, most, got T) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.True(t, least <= got && got <= most, "got %v, want %v to %v", got, least, most)
}
