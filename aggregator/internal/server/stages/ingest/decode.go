package ingest

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/wire"
	"github.com/snug-dev/snug/pkg/report"
)

// The fields Report.pods and PodUsage.containers.
const podsField, containersField protowire.Number = 6, 2

// mostReused is more pods, and more containers, than a node has.
const mostReused = 2048

// A decoder is report.Decode with the memory of the last report's pods and containers, which would be half of all that
// the aggregator allocates. Each report lasts until the next.
type decoder struct {
	plain      []byte
	pods       reused[podMemory]
	containers reused[containerMemory]
}

type podMemory struct {
	usage report.PodUsage
	pod   report.Pod
	owner report.Owner
}

type containerMemory struct {
	usage     report.Usage
	container report.Container
}

type reused[T any] struct {
	all  []*T
	used int
}

// next returns a zero T, or nil once too many are in use.
func (r *reused[T]) next() *T {
	if r.used == mostReused {
		return nil
	}
	if r.used == len(r.all) {
		r.all = append(r.all, new(T))
	}
	r.used++
	*r.all[r.used-1] = *new(T)
	return r.all[r.used-1]
}

func (d *decoder) decode(data []byte) (r *report.Report, err error) {
	if d.plain, err = report.Unpack(data, d.plain[:0]); err != nil {
		return nil, err
	}
	r, d.pods.used, d.containers.used = &report.Report{}, 0, 0
	err = wire.Merge(d.plain, r, podsField, func(data []byte) error {
		pod := d.newPod()
		r.Pods = append(r.Pods, pod)
		return wire.Merge(data, pod, containersField, func(data []byte) error {
			u := d.newContainer()
			pod.Containers = append(pod.Containers, u)
			return proto.UnmarshalOptions{Merge: true}.Unmarshal(data, u)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("decode message: %w", err)
	}
	return r, nil
}

func (d *decoder) newPod() *report.PodUsage {
	m := d.pods.next()
	if m == nil {
		return &report.PodUsage{}
	}
	m.usage.Pod, m.pod.Owner = &m.pod, &m.owner
	return &m.usage
}

func (d *decoder) newContainer() *report.Usage {
	m := d.containers.next()
	if m == nil {
		return &report.Usage{}
	}
	m.usage.Container = &m.container
	return &m.usage
}
