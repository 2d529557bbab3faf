package savingsrecord

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

var clusterKey = store.Key{Prefix: store.Savings, Ref: workload.Ref{Name: "cluster"}}

// Entries lists the cluster's days, and every shard that has been used, for a checkpoint.
func (a *Record) Entries() []store.Entry {
	entries := []store.Entry{{Key: clusterKey, Encode: func() (store.Value, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return store.Value{Data: pack(a.cluster.stored())}, nil
	}}}
	a.mu.Lock()
	defer a.mu.Unlock()
	for n := range a.shards {
		if s := &a.shards[n]; s.position != (store.Position{}) || len(s.workloads)+len(s.outgoing) > 0 {
			entries = append(entries, a.entry(n))
		}
	}
	return entries
}

func (a *Record) entry(n int) store.Entry {
	return store.Entry{Key: store.Key{Prefix: store.Savings, Ref: workload.Ref{Name: strconv.Itoa(n)}}, Encode: func() (store.Value, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		s := &a.shards[n]
		a.relabel(s)
		return store.Value{Position: s.position, Data: a.packToFit(s)}, nil
	}}
}

func (a *Record) relabel(s *shard) {
	for _, w := range s.workloads {
		w.labels, _ = a.labelsOf(w.ref, w.labels)
	}
}

// packToFit gives up the largest workloads rather than have a value that NATS never takes, and so a log that is never trimmed.
func (a *Record) packToFit(s *shard) []byte {
	for {
		out := s.stored()
		data := pack(out)
		if len(data) <= store.MaxValueSize || len(s.workloads) == 0 {
			return data
		}
		sizes := map[*tracked]int{}
		for i, w := range s.workloads {
			sizes[w] = proto.Size(out.Workloads[i])
		}
		largest := slices.SortedFunc(slices.Values(s.workloads), func(a, b *tracked) int { return cmp.Compare(sizes[b], sizes[a]) })
		largest = largest[:1+len(largest)/32]
		a.problems.NoteMany(problem.SavingsRoom, len(largest), fmt.Errorf("the sizes, days and labels of %s take too much space", largest[0].ref))
		s.drop(func(w *tracked) bool { return slices.Contains(largest, w) })
	}
}

func (s *shard) stored() *stored.SavingsShard {
	out := &stored.SavingsShard{DayIds: map[int64]uint64{}, Outgoing: s.outgoing}
	for d, id := range s.dayIDs {
		out.DayIds[int64(d)] = id
	}
	for _, w := range s.workloads {
		saved := &stored.SavingsWorkload{Ref: stored.RefOf(w.ref)}
		storeLabels(saved, w.labels)
		for i := range w.containers {
			c := storedContainer(&w.containers[i].Container)
			c.KillCount, saved.Containers = w.containers[i].killCount, append(saved.Containers, c)
		}
		for i := range w.days {
			saved.Days = append(saved.Days, &stored.SavingsTally{Day: int64(w.days[i].day), Sums: w.days[i].sums[:]})
		}
		out.Workloads = append(out.Workloads, saved)
	}
	return out
}

// Restore takes back a stored value, in place of any earlier one.
func (a *Record) Restore(key store.Key, value store.Value) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if key == clusterKey {
		var in stored.SavingsCluster
		if err := new(unpacker).unpack(value.Data, &in); err != nil {
			return err
		}
		a.cluster = clusterFromStored(&in)
		return nil
	}
	n, err := strconv.Atoi(key.Ref.Name)
	if err != nil || n < 0 || n >= shardCount {
		return fmt.Errorf("there is no shard %q", key.Ref.Name)
	}
	var in stored.SavingsShard
	if err := new(unpacker).unpack(value.Data, &in); err != nil {
		return err
	}
	s := shard{position: value.Position, dayIDs: map[day]uint64{}, outgoing: in.GetOutgoing()}
	for d, id := range in.GetDayIds() {
		s.dayIDs[day(d)] = id
	}
	for _, saved := range in.GetWorkloads() {
		w := &tracked{ref: saved.GetRef().Workload(), labels: group.NoLabels}
		w.merge(saved)
		for i, t := range saved.GetDays() {
			w.days = append(w.days, tally{day: day(t.GetDay())})
			copy(w.days[i].sums[:], t.GetSums())
		}
		s.workloads = append(s.workloads, w)
	}
	a.shards[n] = s
	return nil
}
