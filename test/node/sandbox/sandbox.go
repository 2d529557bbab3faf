// Package sandbox runs test/load in real cgroups, under v1 or v2, apart from all others on the machine.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

const mount = "/sys/fs/cgroup"

// ErrUnavailable means that this machine or user cannot make cgroups.
var ErrUnavailable = errors.New("real cgroups need Linux, root and a writable " + mount)

// A Sandbox is the top of a tree of cgroups.
type Sandbox struct {
	*Cgroup
	// Root is laid out as /sys/fs/cgroup is, and shows only this tree.
	Root string
	// Load is the file of test/load.
	Load string

	unified bool
	dir     string // for logs and links
}

// New opens a sandbox for one test, which it skips where that cannot be done.
func New(t testing.TB) *Sandbox {
	t.Helper()
	s, err := Open(2 * unit.Gi)
	if errors.Is(err, ErrUnavailable) {
		cluster.Unavailable(t, err.Error())
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// Open makes a sandbox that may use this much memory in all. The caller must Close it.
func Open(memory unit.Bytes) (_ *Sandbox, err error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, ErrUnavailable
	}
	s := &Sandbox{unified: exists(filepath.Join(mount, "cgroup.controllers"))}
	if s.Load, err = loadProgram(); err != nil {
		return nil, err
	}
	parent, err := s.parent()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if s.dir, err = os.MkdirTemp("", "snug-test-"); err != nil {
		return nil, err
	}
	if s.Cgroup, err = parent.Make(filepath.Base(s.dir)); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrUnavailable, err), os.RemoveAll(s.dir))
	}
	if err := errors.Join(s.Limit(unit.Resources{Memory: memory}), s.makeRoot()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// parent is this process's own cgroup under v1. Under v2 it is the root, since any other cgroup
// that holds a process cannot give controllers to children.
func (s *Sandbox) parent() (*Cgroup, error) {
	own := &Cgroup{sandbox: s, Memory: mount, CPU: mount, CPUAcct: mount}
	if s.unified {
		return own, nil
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for controller, dir := range map[string]*string{"memory": &own.Memory, "cpu": &own.CPU, "cpuacct": &own.CPUAcct} {
		if *dir, err = filepath.EvalSymlinks(filepath.Join(mount, controller)); err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(membership)) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			// In a container the mount may already be the process's own cgroup.
			if below := filepath.Join(*dir, fields[2]); slices.Contains(strings.Split(fields[1], ","), controller) && exists(below) {
				*dir = below
			}
		}
	}
	return own, nil
}

func (s *Sandbox) makeRoot() error {
	if s.unified {
		s.Root = s.Memory
		return nil
	}
	s.Root = s.dir
	return errors.Join(
		os.Symlink(s.Memory, filepath.Join(s.Root, "memory")),
		os.Symlink(s.CPU, filepath.Join(s.Root, "cpu")),
		os.Symlink(s.CPUAcct, filepath.Join(s.Root, "cpuacct")))
}

// Unified reports whether the cgroups are v2.
func (s *Sandbox) Unified() bool { return s.unified }

// Close kills all that runs in the sandbox and removes it.
func (s *Sandbox) Close() error { return errors.Join(s.Remove(), os.RemoveAll(s.dir)) }

// loadProgram builds test/load, unless SNUG_TEST_LOAD names it, as it must where there is no Go.
var loadProgram = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("SNUG_TEST_LOAD"); path != "" {
		return path, nil
	}
	unlock, err := tools.Lock(tools.Repo("bin", ".load.lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	path := tools.Repo("bin", "test", "load")
	return path, tools.Run("go", "build", "-C", tools.Repo(), "-buildvcs=false", "-o", path, "./test/load")
})

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
