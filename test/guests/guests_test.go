//go:build guests

package guests

import "testing"

const (
	agent    = "./agent/cmd/snug-agent"
	cgroups  = "./agent/internal/cgroups"
	oom      = "./agent/internal/oom"
	runtimes = "./agent/internal/runtimes"

	runtimeTests = `TestAnotherProgramIsToldOnceItHasSettled TestAShellThatWaitsIsNeverTold TestWhatAnEntrypointRunsTakesLongerToSettle
		TestARuntimeIsSeenAsleepAndInACgroupOfItsOwn TestAChildThatLivedBetweenTwoScansIsSeen`
)

// Before Linux 6.4, arm64 has no fentry.
func TestArm64(t *testing.T) {
	for kernel, hooks := range map[string]string{"6.1": "kprobe,signal", "6.12": "fentry,kprobe,tracepoint,signal"} {
		t.Run(kernel, guest{arch: "arm64", kernel: kernel, setup: "export SNUG_TEST_HOOKS=" + hooks, tests: map[string]string{
			agent:    "TestKillAtTheLimitIsOneRecordThroughEBPF TestReportsDescribeEachContainerAndItsUsage",
			cgroups:  "TestWorkingSetAndCPUAgreeWithCAdvisor",
			oom:      "TestEveryHookOnRealKills",
			runtimes: runtimeTests,
		}}.run)
	}
}

func TestRuntimes(t *testing.T) {
	for _, kernel := range []string{"6.1", "6.12"} {
		t.Run(kernel, guest{kernel: kernel, tests: map[string]string{runtimes: runtimeTests}}.run)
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
		tests: map[string]string{agent: "TestKillIsSeenUnderLockdown TestPodKilledThroughItsCgroupIsTheNodeRunningOut"},
	}.run(t)
}

func TestSwap(t *testing.T) {
	const swapOn = "fallocate -l 512M /var/tmp/swap && mkswap /var/tmp/swap && swapon /var/tmp/swap"
	tests := map[string]string{agent: "TestMemoryThatIsSwappedOutIsCounted TestReportsDescribeTheNode"}
	t.Run("v2", guest{kernel: "6.12", setup: swapOn, tests: tests}.run)
	t.Run("v1", guest{kernel: "6.1", cgroupV1: true, setup: swapOn, tests: tests}.run)
}

func TestWithoutPSI(t *testing.T) {
	tests := map[string]string{agent: "TestRefaultsStandInForPSI", cgroups: "TestOnlyACacheThatIsTooSmallShowsPressure"}
	t.Run("psi=0", guest{kernel: "6.12", commandLine: "psi=0", tests: tests}.run)
	t.Run("v1", guest{kernel: "6.1", cgroupV1: true, tests: tests}.run)
}

// On 6.1, because from 6.12 Debian's kernel no longer counts a page as active once it is read twice.
func TestCgroupV2(t *testing.T) {
	guest{kernel: "6.1", tests: map[string]string{
		agent: "TestPodKilledThroughItsCgroupIsTheNodeRunningOut TestOrdinarySIGKILLsAreNoOOMKills TestPageCacheFillingTheLimitIsNoWarning",
		cgroups: `TestWorkingSetAndCPUAgreeWithCAdvisor TestEveryLayoutIsFoundOnceAndRead TestCountersShowThrottlingAndNoLimit
			TestVanishedCgroupIsAnErrorNeverAZero TestWithoutInotifyContainersAreFoundByScans TestOnlyACacheThatIsTooSmallShowsPressure`,
	}}.run(t)
}
