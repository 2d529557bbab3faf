package savingsrecord

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/savings"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

const (
	// shardCount and shardOf are part of the stored format.
	shardCount = 64
	// The most workloads that one shard keeps open, and the most containers of each.
	mostWorkloads, mostContainers = 4096, 64
)

func shardOf(ref workload.Ref) int { return int(hashOf(ref) % shardCount) }

// hashOf is FNV-1a, folded, without the allocations of the library's.
func hashOf(ref workload.Ref) uint32 {
	hash := uint32(2166136261)
	for _, text := range [...]string{ref.Namespace, ref.Name} {
		for i := range len(text) {
			hash = (hash ^ uint32(text[i])) * 16777619
		}
	}
	return hash ^ hash>>16
}

// A shard is stored as one value.
type shard struct {
	// position is that of the last report counted here.
	position store.Position
	// workloads are in order, which takes less memory than a map, and less space once they are compressed.
	workloads []*tracked
	// byHash spares each pod of each report the search. It may lack any workload.
	byHash map[uint32]*tracked
	// dayIDs has the open days. A day's ID is the time of the message that opened it, so a replay gives the same.
	dayIDs map[day]uint64
	// outgoing is what has been closed, and may not have reached its stream. It is stored with the shard that it left.
	outgoing []*stored.SavingsOutgoing
}

// tracked is what is open of one workload.
type tracked struct {
	ref workload.Ref
	// labels are those that it had when it was last known to exist.
	labels     group.Labels
	containers []container
	days       []tally
}

type container struct {
	savings.Container
	killCount uint64
}

func (s *shard) find(ref workload.Ref) (int, bool) {
	return slices.BinarySearchFunc(s.workloads, ref, func(w *tracked, ref workload.Ref) int { return compareRefs(w.ref, ref) })
}

func compareRefs(a, b workload.Ref) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Group, b.Group))
}

// open finds or adds a workload. It returns nil if there is no room.
func (a *Record) open(ref workload.Ref) *tracked {
	hash := hashOf(ref)
	s := &a.shards[hash%shardCount]
	if w := s.byHash[hash]; w != nil && w.ref == ref {
		return w
	}
	i, found := s.find(ref)
	if !found {
		if len(s.workloads) >= mostWorkloads {
			a.problems.Note(problem.SavingsRoom, fmt.Errorf("no room for %s: about %d workloads ran in two days", ref, shardCount*mostWorkloads))
			return nil
		}
		labels, _ := a.source.Labels(ref)
		s.workloads = slices.Insert(s.workloads, i, &tracked{ref: ref, labels: labels})
	}
	if s.byHash == nil {
		s.byHash = map[uint32]*tracked{}
	}
	s.byHash[hash] = s.workloads[i]
	return s.workloads[i]
}

func (s *shard) drop(goes func(*tracked) bool) {
	s.workloads, s.byHash = slices.DeleteFunc(s.workloads, goes), nil
}

// container finds or adds one, and returns its index, or -1 if the workload has the most already.
func (w *tracked) container(name string, most int) int {
	for i := range w.containers {
		if w.containers[i].Name == name {
			return i
		}
	}
	if len(w.containers) >= most {
		return -1
	}
	w.containers = append(w.containers, container{Container: savings.Container{Name: unique.Make(name).Value()}})
	return len(w.containers) - 1
}

// tally finds or opens a workload's day.
func (s *shard) tally(w *tracked, d day, unixNanos int64) *tally {
	for i := range w.days {
		if w.days[i].day == d {
			return &w.days[i]
		}
	}
	if s.dayIDs == nil {
		s.dayIDs = map[day]uint64{}
	}
	s.dayIDs[d] = cmp.Or(s.dayIDs[d], uint64(unixNanos))
	w.days = append(w.days, tally{day: d})
	return &w.days[len(w.days)-1]
}

// labelsOf returns a workload's labels of today. One that is gone, or whose kind can no longer be read, keeps its last.
func (a *Record) labelsOf(ref workload.Ref, last group.Labels) (labels group.Labels, gone bool) {
	if labels, gone = a.source.Labels(ref); gone || !ref.IsBuiltIn() && labels.Workload == group.NoLabels.Workload {
		labels.Workload = last.Workload
	}
	if labels.Namespace == group.NoLabels.Namespace { // one that exists has its name for a label
		labels.Namespace = last.Namespace
	}
	return labels, gone
}
