package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

const cfsPeriodMicros = 100_000

// A Cgroup is one directory in each controller's hierarchy. Under v2 the three are the same.
type Cgroup struct {
	Memory, CPU, CPUAcct string
	sandbox              *Sandbox
}

func (c *Cgroup) dirs() []string { return slices.Compact([]string{c.Memory, c.CPU, c.CPUAcct}) }

// Make returns the cgroup at a path below c, and makes what is missing.
func (c *Cgroup) Make(path string) (*Cgroup, error) {
	for name := range strings.SplitSeq(path, "/") {
		if c.sandbox.unified {
			if err := write(c.Memory, "cgroup.subtree_control", "+cpu +memory"); err != nil {
				return nil, err
			}
		}
		c = c.child(name)
		for _, dir := range c.dirs() {
			if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		}
	}
	return c, nil
}

// Parent returns the cgroup above c.
func (c *Cgroup) Parent() *Cgroup { return c.child("..") }

func (c *Cgroup) child(name string) *Cgroup {
	return &Cgroup{filepath.Join(c.Memory, name), filepath.Join(c.CPU, name), filepath.Join(c.CPUAcct, name), c.sandbox}
}

// Limit sets the limits that are not zero, without swap.
func (c *Cgroup) Limit(limits unit.Resources) error {
	var err error
	if quota := int64(limits.CPU) * cfsPeriodMicros / int64(unit.Core); quota > 0 && c.sandbox.unified {
		err = write(c.CPU, "cpu.max", fmt.Sprint(quota, " ", cfsPeriodMicros))
	} else if quota > 0 {
		err = write(c.CPU, "cpu.cfs_quota_us", fmt.Sprint(quota))
	}
	if limits.Memory == 0 {
		return err
	}
	limit := fmt.Sprint(int64(limits.Memory))
	if c.sandbox.unified {
		return errors.Join(err, write(c.Memory, "memory.max", limit), c.writeSwap("memory.swap.max", "0"))
	}
	// The limit with swap may never be below the one without.
	const withSwap = "memory.memsw.limit_in_bytes"
	return errors.Join(err, c.writeSwap(withSwap, "-1"), write(c.Memory, "memory.limit_in_bytes", limit), c.writeSwap(withSwap, limit))
}

// AllowSwap undoes Limit's ban on swap.
func (c *Cgroup) AllowSwap() error {
	if c.sandbox.unified {
		return write(c.Memory, "memory.swap.max", "max")
	}
	return write(c.Memory, "memory.memsw.limit_in_bytes", "-1")
}

func (c *Cgroup) writeSwap(name, value string) error {
	if !exists(filepath.Join(c.Memory, name)) {
		return nil
	}
	return write(c.Memory, name, value)
}

// KillAsOne has the OOM killer take all of the cgroup's processes together, as a kubelet does under v2.
func (c *Cgroup) KillAsOne() error {
	if !c.sandbox.unified {
		return nil
	}
	return write(c.Memory, "memory.oom.group", "1")
}

// Kill sends SIGKILL to all that runs in the cgroup and below it, through v2's cgroup.kill.
func (c *Cgroup) Kill() error { return write(c.Memory, "cgroup.kill", "1") }

// Kills returns the kernel's count of OOM kills.
func (c *Cgroup) Kills() (kills int, err error) {
	name := "memory.oom_control"
	if c.sandbox.unified {
		name = "memory.events"
	}
	text, err := os.ReadFile(filepath.Join(c.Memory, name))
	if err != nil {
		return 0, err
	}
	_, count, _ := strings.Cut(string(text), "\noom_kill ")
	_, err = fmt.Sscan(count, &kills)
	return kills, err
}

// MemoryUsage returns all that the cgroup is charged for, page cache included.
func (c *Cgroup) MemoryUsage() (usage unit.Bytes, err error) {
	name := "memory.usage_in_bytes"
	if c.sandbox.unified {
		name = "memory.current"
	}
	text, err := os.ReadFile(filepath.Join(c.Memory, name))
	if err == nil {
		_, err = fmt.Sscan(string(text), &usage)
	}
	return usage, err
}

// Start runs test/load with these steps, and returns once it is in the cgroup.
func (c *Cgroup) Start(ctx context.Context, steps ...string) (*Load, error) {
	var joins []string
	for _, dir := range c.dirs() {
		joins = append(joins, "join="+dir)
	}
	log, err := os.CreateTemp(c.sandbox.dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	process, err := cluster.StartProcess(exec.Command(c.sandbox.Load, append(joins, steps...)...), log.Name())
	if err != nil {
		return nil, err
	}
	load := &Load{process}
	return load, load.AwaitStep(ctx, joins[len(joins)-1])
}

// Remove kills what runs in the cgroup and below it, and removes them all.
func (c *Cgroup) Remove() error {
	entries, err := os.ReadDir(c.Memory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, c.child(entry.Name()).Remove())
		}
	}
	for _, dir := range c.dirs() {
		err = errors.Join(err, poll(context.Background(), func() (bool, error) {
			err := syscall.Rmdir(dir)
			if errors.Is(err, syscall.EBUSY) {
				killAll(dir)
				return false, nil
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return false, fmt.Errorf("remove %s: %w", dir, err)
			}
			return true, nil
		}))
	}
	return err
}

// killAll ignores errors: each means that a process or the cgroup is gone already.
func killAll(dir string) {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, _ := strconv.Atoi(member); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// A Load is a running test/load.
type Load struct{ *cluster.Process }

// GoOn ends one "await" step.
func (l *Load) GoOn() { l.Signal(syscall.SIGUSR1) }

// AwaitStep waits until the load has done a step.
func (l *Load) AwaitStep(ctx context.Context, step string) error {
	done := func() bool { return strings.Contains(l.Log(), "done "+step+"\n") }
	return poll(ctx, func() (bool, error) {
		select {
		case <-l.Done():
			if !done() {
				return false, fmt.Errorf("the load ended before %s: %v\n%s", step, l.Wait(), l.Log())
			}
		default:
		}
		return done(), nil
	})
}

func poll(ctx context.Context, done func() (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, cluster.Patience, true,
		func(context.Context) (bool, error) { return done() })
}

func write(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644)
}
