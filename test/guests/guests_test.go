//go:build guests

package guests

import "testing"

const (
	agent   = "./agent/cmd/snug-agent"
	cgroups = "./agent/internal/cgroups"
	oom     = "./agent/internal/oom"
)

// Before Linux 6.4, arm64 has no fentry.
func TestArm64(t *testing.T) {
	for kernel, hooks := range map[string]string{"6.1": "kprobe,signal", "6.12": "fentry,kprobe,tracepoint,signal"} {
		t.Run(kernel, guest{arch: "arm64", kernel: kernel, setup: "export SNUG_TEST_HOOKS=" + hooks, tests: map[string]string{
			agent:   "TestKillAtTheLimitIsOneRecordThroughEBPF TestReportsDescribeEachContainerAndItsUsage",
			cgroups: "TestWorkingSetAndCPUAgreeWithCAdvisor",
			oom:     "TestEveryHookOnRealKills",
		}}.run)
	}
}

func TestSELinux(t *testing.T) {
	guest{kernel: "6.12", commandLine: "security=selinux", selinux: true, setup: "export SNUG_TEST_SELINUX=1", tests: map[string]string{
		agent: `TestSELinuxContainerThatMayListCgroupsPolls TestSELinuxContainerThatMayNotListCgroupsNamesTheRemedy
			TestSELinuxPrivilegedContainerLacksNothing`,
	}}.run(t)
}

func TestLockdown(t *testing.T) {
	guest{
		kernel: "6.12", commandLine: "lockdown=confidentiality", setup: "mount -t securityfs securityfs /sys/kernel/security",
		tests: map[string]string{agent: "TestKillIsSeenUnderLockdown"},
	}.run(t)
}
