package oom

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/test/cluster"
)

func TestRefusalNamesItsCause(t *testing.T) {
	cluster.NeedRoot(t, "eBPF")
	for name, test := range map[string]struct {
		confine func() error
		want    string
	}{
		"no capabilities":     {dropCapabilities, "lacks CAP_BPF"},
		"seccomp with EPERM":  {blockBPF(unix.EPERM), "seccomp"},
		"seccomp with ENOSYS": {blockBPF(unix.ENOSYS), "seccomp"},
	} {
		t.Run(name, func(t *testing.T) {
			// Both are set for one thread, which ends with this test because it stays locked.
			runtime.LockOSThread()
			require.NoError(t, test.confine())
			probe, refusals := Attach()
			require.Nil(t, probe)
			for _, source := range Sources {
				assert.ErrorContains(t, refusals[source], test.want, source)
			}
		})
	}
}

func dropCapabilities() error {
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// blockBPF does as a runtime's profile that does not list the call.
func blockBPF(errno unix.Errno) func() error {
	return func() error {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_BPF, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); failure != 0 {
			return failure
		}
		return nil
	}
}
