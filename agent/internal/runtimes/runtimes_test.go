package runtimes

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// These tests need only a shell, so that they run in guests too. The agent's own tests have real runtimes.
const (
	actAsJVM = `printf "VM Thread" >/proc/self/comm`
	idle     = `echo done script; sleep 1000; exit`
)

var (
	other = []report.Runtime{report.Runtime_RUNTIME_OTHER}
	jvm   = []report.Runtime{report.Runtime_RUNTIME_JVM}
)

// fixture is one watched cgroup, and a clock.
type fixture struct {
	*testing.T
	probe     *Probe
	box       *sandbox.Sandbox
	cgroup    *sandbox.Cgroup
	container *Container
	now       time.Time
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, box: sandbox.New(t), now: time.Now()}
	var err error
	f.cgroup, err = f.box.Make("container")
	require.NoError(t, err)
	if f.probe, err = Attach(); err != nil {
		cluster.Unavailable(t, "no eBPF here: "+err.Error())
	}
	t.Cleanup(f.probe.Close)
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(f.cgroup.Memory, &stat))
	f.container, err = f.probe.Watch(stat.Ino)
	require.NoError(t, err)
	return f
}

// shell starts a process whose parent is outside the cgroup, as a runtime does, and waits until it says "done script".
func (f *fixture) shell(lines ...string) *sandbox.Load {
	load, err := f.cgroup.Start(f.Context(), "exec=/bin/sh,-c,"+strings.Join(lines, "\n"))
	require.NoError(f, err)
	require.NoError(f, load.AwaitStep(f.Context(), "script"))
	return load
}

func (f *fixture) load(steps ...string) {
	load, err := f.cgroup.Start(f.Context(), steps...)
	require.NoError(f, err)
	require.NoError(f, load.AwaitStep(f.Context(), steps[len(steps)-1]))
}

// after scans now and again later.
func (f *fixture) after(length time.Duration) []report.Runtime {
	for _, step := range []time.Duration{0, length} {
		f.now = f.now.Add(step)
		require.NoError(f, f.probe.Scan([]*Container{f.container}))
		f.container.Scanned(f.now)
	}
	return f.container.Runtimes(false)
}

func TestAnotherProgramIsToldOnceItHasSettled(t *testing.T) {
	f := newFixture(t)
	assert.Empty(t, f.after(time.Hour), "an empty cgroup")
	assert.Empty(t, f.container.Runtimes(true), "nothing ran there, as under a sandbox")
	f.load("hold=1Mi")
	assert.Empty(t, f.after(time.Second))
	assert.Equal(t, other, f.after(time.Second))

	require.NoError(t, f.shell(actAsJVM, "echo done script").Wait())
	f.shell(actAsJVM, idle)
	assert.Equal(t, other, f.after(time.Second), "neither a probe nor kubectl exec is the container's program")
}

func TestAShellThatWaitsIsNeverTold(t *testing.T) {
	f := newFixture(t)
	f.shell(idle)
	f.load("hold=1Mi")
	assert.Empty(t, f.after(time.Hour), "not by a probe either")
}

func TestWhatAnEntrypointRunsTakesLongerToSettle(t *testing.T) {
	f := newFixture(t)
	f.shell(f.box.Load+` hold=1Mi | { read -r _; echo done script; }`, "exit")
	assert.Empty(t, f.after(childSettles-time.Second))
	assert.Equal(t, other, f.after(time.Second))
}

func TestARuntimeIsSeenAsleepAndInACgroupOfItsOwn(t *testing.T) {
	f := newFixture(t)
	var err error
	f.cgroup, err = f.cgroup.Make("inner")
	require.NoError(t, err)
	f.shell(actAsJVM, "echo done script; kill -STOP $$")
	assert.Equal(t, jvm, f.after(0))
}

func TestAChildThatLivedBetweenTwoScansIsSeen(t *testing.T) {
	f := newFixture(t)
	load := f.shell(`trap '(`+actAsJVM+`); echo done child' USR1`, "echo done script", "while sleep 0.1; do :; done")
	require.Empty(t, f.after(time.Minute))
	load.GoOn()
	require.NoError(t, load.AwaitStep(t.Context(), "child"))
	assert.Equal(t, jvm, f.container.Runtimes(false))
	assert.Equal(t, jvm, f.after(time.Hour))
}

func TestNamesFitTheKernels(t *testing.T) {
	names := helperNames
	for _, more := range runtimeNames {
		names = append(names, more...)
	}
	for _, name := range names {
		assert.LessOrEqual(t, len(name), 15, name)
	}
}
