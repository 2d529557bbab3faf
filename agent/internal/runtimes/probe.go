// Package runtimes tells from a container's processes whether it holds a JVM, Node.js or .NET, which size their heaps
// from the memory limit. To call one of those another program could have its limit lowered, and kill it. The opposite
// mistake only keeps a limit, so one sign is enough for a runtime, and "other" takes time.
package runtimes

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/snug-dev/snug/bpf"
)

// Probe is the eBPF programs, loaded. It is for one goroutine.
type Probe struct {
	objects bpf.RuntimesObjects
	exits   link.Link
	watched uint64
}

// Attach loads the programs, and checks that the kernel runs a scan.
func Attach() (*Probe, error) {
	p := &Probe{}
	if err := bpf.LoadRuntimesObjects(&p.objects, nil); err != nil {
		return nil, err
	}
	var err error
	for runtime, names := range runtimeNames {
		err = errors.Join(err, p.teach(names, uint8(runtime)))
	}
	if err = errors.Join(err, p.teach(helperNames, helper), p.Scan(nil)); err == nil {
		p.exits, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_process_exit", Program: p.objects.OnExit})
	}
	if err != nil {
		return nil, errors.Join(err, p.objects.Close())
	}
	return p, nil
}

func (p *Probe) teach(names []string, kind uint8) error {
	for _, name := range names {
		var key bpf.RuntimesName
		copy(key.Text[:], name)
		if err := p.objects.Names.Put(&key, kind); err != nil {
			return err
		}
	}
	return nil
}

// Watch starts to note what runs in a memory cgroup, and below it.
func (p *Probe) Watch(cgroupID uint64) (*Container, error) {
	p.watched++
	if err := p.objects.Containers.Put(&cgroupID, &bpf.RuntimesContainer{Serial: p.watched}); err != nil {
		return nil, fmt.Errorf("watch a container's processes: %w", err)
	}
	return &Container{notes: p.objects.Containers, cgroupID: cgroupID, serial: p.watched}, nil
}

// Scan looks at the processes of some containers. It costs least for those that were watched last.
func (p *Probe) Scan(containers []*Container) error {
	from := p.watched + 1
	for _, c := range containers {
		from = min(from, c.serial)
	}
	finished, err := p.objects.Scan.Run(&ebpf.RunOptions{Context: []uint64{from}})
	if err == nil && finished == 0 {
		return errors.New("the node has more than 65,536 processes")
	}
	return err
}

// Close unloads the programs.
func (p *Probe) Close() {
	_, _ = p.exits.Close(), p.objects.Close() // nothing can be done about it, and exit unloads them too
}
