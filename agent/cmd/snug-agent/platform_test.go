package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

// Some of these tests skip on most machines. test/guests runs each where it cannot.

// nodeInfo returns the Node message of the next report.
func (f *fixture) nodeInfo() *report.Node {
	reports := f.awaitReports(1)
	return reports[len(reports)-1].Node
}

// unavailable returns the reasons by feature.
func (f *fixture) unavailable() map[string]string {
	reasons := map[string]string{}
	for _, u := range f.nodeInfo().Unavailable {
		reasons[u.Feature] = u.Reason
	}
	return reasons
}

func (f *fixture) assertNoEBPF(reason string) {
	reasons := f.unavailable()
	for _, feature := range []string{"fentry", "kprobe", "tracepoint", "runtimes"} {
		assert.Contains(f, reasons[feature], reason, feature)
	}
	assert.Equal(f, report.Source_SOURCE_COUNTER, f.nodeInfo().OomSource)
}

// assertMeasuresAndSeesAKill starts a container after the agent, and has it killed at its limit.
func (f *fixture) assertMeasuresAndSeesAKill() *report.Kill {
	pod := f.deploy(limited(48*unit.Mi, "hold=16Mi", "await", "hold=64Mi"))
	f.awaitUsage("app", holds(16*unit.Mi))
	f.load(pod, "app").GoOn()
	kill := f.awaitOnly(1, isKill)[0].GetKill()
	assert.Equal(f, report.Cause_CAUSE_LIMIT, kill.Cause)
	assert.EqualValues(f, 48*unit.Mi, kill.LimitBytes)
	return kill
}

// before has a shell command run just before the agent, in its process.
func before(command string) []string { return []string{"sh", "-ec", command + `; exec "$@"`, "sh"} }

func needSetting(t *testing.T, file, want string) {
	if text, _ := os.ReadFile(file); !strings.Contains(string(text), want) {
		t.Skipf("needs %q in %s", want, file)
	}
}

func TestReportsDescribeTheNode(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent("--ebpf=false")
	info := f.nodeInfo()
	var system unix.Sysinfo_t
	var name unix.Utsname
	require.NoError(t, unix.Sysinfo(&system))
	require.NoError(t, unix.Uname(&name))
	assert.Equal(t, unix.ByteSliceToString(name.Release[:]), info.KernelVersion)
	assert.GreaterOrEqual(t, int(info.Cores), runtime.NumCPU())
	assert.EqualValues(t, system.Totalram*uint64(system.Unit), info.MemoryBytes)
	assert.EqualValues(t, system.Totalswap*uint64(system.Unit), info.SwapBytes)
	f.assertNoEBPF("--ebpf=false")
	assert.NotContains(t, f.unavailable(), "inotify")
}

func TestAgentPollsOnceALimitOfInotifyIsReached(t *testing.T) {
	for name, test := range map[string]struct {
		sysctl  string
		limit   int
		atStart bool
	}{
		"no instance":     {"instances", 0, true},
		"no watch":        {"watches", 0, true},
		"too few watches": {"watches", 3, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, noRestarts)
			// A user namespace has limits of its own.
			limit := before(fmt.Sprintf("echo %d >/proc/sys/user/max_inotify_%s", test.limit, test.sysctl))
			f.launcher = append([]string{"unshare", "--user", "--map-root-user"}, limit...)
			f.startAgent("--ebpf=false")
			assert.Equal(t, test.atStart, f.unavailable()["inotify"] != "")
			f.assertMeasuresAndSeesAKill()
			assert.Contains(t, f.unavailable()["inotify"], "fs.inotify.max_user_"+test.sysctl)
		})
	}
}

func TestKillIsSeenUnderLockdown(t *testing.T) {
	needSetting(t, "/sys/kernel/security/lockdown", "[confidentiality]")
	f := newFixture(t, noRestarts)
	f.startAgent()
	f.assertNoEBPF("lockdown")
	f.assertMeasuresAndSeesAKill()
}

// newSELinuxFixture runs the agent in a domain, as a runtime does. Policies differ in whether a container may list
// cgroups, and Debian's has a boolean for it.
func newSELinuxFixture(t *testing.T, domain string, mayListCgroups bool) *fixture {
	if os.Getenv("SNUG_TEST_SELINUX") == "" {
		t.Skip("changes the machine's SELinux policy, so it needs SNUG_TEST_SELINUX=1")
	}
	needSetting(t, "/sys/fs/selinux/enforce", "1")
	f := newFixture(t, noRestarts)
	value := map[bool]string{false: "0", true: "1"}[mayListCgroups]
	require.NoError(t, os.WriteFile("/sys/fs/selinux/booleans/container_manage_cgroup", []byte(value), 0))
	require.NoError(t, os.WriteFile("/sys/fs/selinux/commit_pending_bools", []byte("1"), 0))
	f.launcher = before("printf system_u:system_r:" + domain + ":s0 >/proc/self/attr/exec")
	return f
}

func (f *fixture) requireDomain(domain string) {
	label, err := os.ReadFile(fmt.Sprintf("/proc/%d/attr/current", f.agent.PID()))
	require.NoError(f, err)
	require.Contains(f, string(label), ":"+domain+":")
}

func TestSELinuxContainerThatMayListCgroupsPolls(t *testing.T) {
	f := newSELinuxFixture(t, "container_t", true)
	f.startAgent()
	f.requireDomain("container_t")
	assert.Contains(t, f.unavailable()["inotify"], "SELinux")
	f.assertNoEBPF("SELinux")
	f.assertMeasuresAndSeesAKill()
}

func TestSELinuxContainerThatMayNotListCgroupsNamesTheRemedy(t *testing.T) {
	f := newSELinuxFixture(t, "container_t", false)
	f.launchAgent()
	require.ErrorContains(t, f.agent.AwaitHTTP(t.Context(), "http://"+f.probe+"/readyz"), "it ended (exit status 1)")
	assert.Contains(t, f.agent.Log(), "spc_t")
}

func TestSELinuxPrivilegedContainerLacksNothing(t *testing.T) {
	f := newSELinuxFixture(t, "spc_t", false)
	f.startAgent()
	f.requireDomain("spc_t")
	assert.Empty(t, f.unavailable())
	assert.Equal(t, report.Source_SOURCE_FENTRY, f.assertMeasuresAndSeesAKill().Source)
}
