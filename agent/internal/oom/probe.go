// Package oom sees OOM kills, and makes one record of each however often it is seen. Every source gives a kill the same
// key: its container's ID, and its number in the cgroup's kill counter. Processes that are killed together are one kill.
//
// The tests try each hook that the kernel accepts. SNUG_TEST_HOOKS=fentry,kprobe,tracepoint,signal makes a refusal a failure.
package oom

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/snug-dev/snug/bpf"
	"github.com/snug-dev/snug/pkg/report"
)

// Probe is the eBPF programs, attached.
type Probe struct {
	source  report.Source
	ring    *ringbuf.Reader
	closers []io.Closer
	kills   chan Kill
}

// A hook is one way to see kills. Each ends in the mark_victim tracepoint; see bpf/oom.c.
type hook struct {
	source report.Source
	// helper is a program that runs before the tracepoint and tells it more.
	helper string
	attach func(*ebpf.Program) (link.Link, error)
}

var (
	fentryHook = hook{report.Source_SOURCE_FENTRY, bpf.OOMProgOnKillFentry,
		func(p *ebpf.Program) (link.Link, error) { return link.AttachTracing(link.TracingOptions{Program: p}) }}
	kprobeHook = hook{report.Source_SOURCE_KPROBE, bpf.OOMProgOnKillKprobe,
		func(p *ebpf.Program) (link.Link, error) { return link.Kprobe("oom_kill_process", p, nil) }}
	tracepointHook = hook{source: report.Source_SOURCE_TRACEPOINT}
	// The last, because it runs for every signal on the node.
	signalHook = hook{report.Source_SOURCE_TRACEPOINT, bpf.OOMProgOnSignal,
		func(p *ebpf.Program) (link.Link, error) { return attachTracepoint("signal_generate", p) }}
)

// Attach attaches the best hook that the kernel accepts, and says why each better source was refused.
// The probe is nil if they all were.
func Attach() (*Probe, Refusals) {
	return attachFirst(fentryHook, kprobeHook, tracepointHook, signalHook)
}

func attachFirst(hooks ...hook) (*Probe, Refusals) {
	// Only kernels before 5.11 need this, and there the load says so if it failed.
	_ = rlimit.RemoveMemlock()
	// The kernel's types take megabytes. They are decoded once, and dropped on return.
	types := btf.NewCache()
	refusals := Refusals{}
	for _, h := range hooks {
		probe := &Probe{source: h.source, kills: make(chan Kill, 64)}
		err := probe.attach(h, types)
		if err == nil {
			delete(refusals, h.source)
			return probe, refusals
		}
		probe.Close()
		refusals[h.source] = Explain(err)
	}
	return nil, refusals
}

func (p *Probe) attach(h hook, types *btf.Cache) error {
	spec, err := bpf.LoadOOM()
	if err != nil {
		return err
	}
	for name := range spec.Programs {
		if name != bpf.OOMProgOnMarkVictim && name != h.helper {
			delete(spec.Programs, name)
		}
	}
	if h.helper == "" {
		err = tracepointGivesTask(types)
	} else {
		err = spec.Variables[bpf.OOMVarUseNotes].Set(uint8(1))
	}
	if err != nil {
		return err
	}

	loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: types})
	if err != nil {
		return err
	}
	defer loaded.Close() // the links keep the programs alive
	events := loaded.DetachMap(bpf.OOMMapEvents)
	p.closers = append(p.closers, events)

	if h.helper != "" {
		helper, err := h.attach(loaded.Programs[h.helper])
		if err != nil {
			return err
		}
		p.closers = append(p.closers, helper)
	}
	tracepoint, err := attachTracepoint("mark_victim", loaded.Programs[bpf.OOMProgOnMarkVictim])
	if err != nil {
		return err
	}
	p.closers = append(p.closers, tracepoint)

	if p.ring, err = ringbuf.NewReader(events); err != nil {
		return err
	}
	p.closers = append(p.closers, p.ring)
	return nil
}

// tracepointGivesTask goes by the kernel's types, because the change in 6.9 was backported.
func tracepointGivesTask(types *btf.Cache) error {
	kernel, err := types.Kernel()
	if err != nil {
		return err
	}
	var tracepoint *btf.Typedef
	if err := kernel.TypeByName("btf_trace_mark_victim", &tracepoint); err != nil {
		return err
	}
	if pointer, ok := btf.As[*btf.Pointer](tracepoint); ok {
		// The first parameter is the tracer's own.
		if function, ok := btf.As[*btf.FuncProto](pointer.Target); ok && len(function.Params) > 1 {
			if _, ok := btf.As[*btf.Pointer](function.Params[1].Type); ok {
				return nil
			}
		}
	}
	return errors.New("mark_victim gives only a PID on this kernel")
}

func attachTracepoint(name string, program *ebpf.Program) (link.Link, error) {
	return link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
}

// Source returns the hook in use.
func (p *Probe) Source() report.Source { return p.source }

// Kills receives the kills in any Kubernetes container that runs on this kernel.
func (p *Probe) Kills() <-chan Kill { return p.kills }

// Run reads kills until ctx ends.
func (p *Probe) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.ring.Close() })()
	for {
		record, err := p.ring.Read()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read OOM kills: %w", err)
		}
		var event bpf.OOMEvent
		if _, err := binary.Decode(record.RawSample, binary.NativeEndian, &event); err != nil {
			return fmt.Errorf("decode an OOM kill: %w", err)
		}
		kill, ok := interpret(&event)
		if !ok {
			continue
		}
		kill.Source, kill.At = p.source, wallClock(event.MonotonicNs)
		select {
		case p.kills <- kill:
		case <-ctx.Done():
		}
	}
}

// Close detaches the programs.
func (p *Probe) Close() {
	for _, closer := range p.closers {
		_ = closer.Close() // nothing can be done about it, and exit detaches them too
	}
}

func wallClock(monotonicNanos uint64) time.Time {
	var monotonic unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic) // this clock always exists
	return time.Now().Add(time.Duration(int64(monotonicNanos) - monotonic.Nano()))
}
