package oom

import (
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/pkg/report"
)

// Refusals has the reason for each eBPF source that could not be attached.
type Refusals map[report.Source]error

// Sources are those that need eBPF, best first.
var Sources = []report.Source{report.Source_SOURCE_FENTRY, report.Source_SOURCE_KPROBE, report.Source_SOURCE_TRACEPOINT}

// Explain names why eBPF was refused, where the kernel gives the same few errors for many. The library's own guess at
// "operation not permitted" is RLIMIT_MEMLOCK, which has not counted since Linux 5.11.
func Explain(err error) error {
	slog.Debug("Cannot attach an eBPF hook", "error", err)
	var verifier *ebpf.VerifierError
	verified := errors.As(err, &verifier) && len(verifier.Log) > 0
	switch {
	case errors.Is(err, os.ErrPermission) && !hasCapabilities():
		return errors.New("the agent lacks CAP_BPF or CAP_PERFMON")
	case seccompBlocksBPF():
		return errors.New("the seccomp profile blocks the bpf system call")
	case verified && strings.Contains(verifier.Error(), "bpf_probe_read"):
		return errors.New("eBPF may not read the kernel's memory, as under lockdown=confidentiality")
	case !verified && errors.Is(err, unix.EACCES):
		return errors.New("permission denied (under SELinux, the agent needs a type such as spc_t)")
	case errors.Is(err, unix.EPERM):
		return errors.New("the kernel does not permit it (before Linux 5.11, see RLIMIT_MEMLOCK)")
	}
	return err
}

func hasCapabilities() bool {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // cannot fail for this thread
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 == 1 }
	return has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON)
}

// seccompBlocksBPF makes a call that the kernel itself would find malformed. A filter answers before the kernel looks.
func seccompBlocksBPF() bool {
	const noSuchCommand = 1 << 20
	_, _, errno := unix.Syscall(unix.SYS_BPF, noSuchCommand, 0, 0)
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0) // an error means no seccomp
	return mode == unix.SECCOMP_MODE_FILTER && (errno == unix.EPERM || errno == unix.ENOSYS)
}
