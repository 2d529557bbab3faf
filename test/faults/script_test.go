package faults

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/test/fleet"
)

// Two nodes' clocks are wrong.
var clockErrors = []time.Duration{10 * time.Minute, -10 * time.Minute, 0, 0, 0}

// script writes what a fleet's agents say, and adds it up as the aggregator should.
type script struct {
	*fleet.Fleet
	random *rand.Rand
	now    time.Time
	want   map[series]totals
}

type series struct{ workload, container string }

type totals struct {
	sampledMillis, cpuMicros uint64
	kills                    int
}

// scene is each node's messages for a stretch of time.
type scene map[*fleet.Node][]proto.Message

func newScript(seed uint64, namespace string, start time.Time) *script {
	f := fleet.Generate(seed, fleet.Size{Nodes: len(clockErrors), Workloads: 12, Pods: 40})
	for i := range f.Workloads {
		f.Workloads[i].Namespace = namespace
	}
	return &script{Fleet: f, random: rand.New(rand.NewPCG(seed, 4)), now: start, want: map[series]totals{}}
}

// next moves time on. Each node reports at every step, and has at least one kill.
func (s *script) next(length, step time.Duration) scene {
	next := scene{}
	for i, node := range s.Nodes {
		if s.random.IntN(4) == 0 {
			node.Restart()
		}
		from, killed := s.now.Add(clockErrors[i]), false
		for start, end := range fleet.Spans(from, from.Add(length), step) {
			r := node.Report(start, end)
			next[node] = append(next[node], r)
			for p, pod := range r.GetPods() {
				for _, usage := range pod.GetContainers() {
					s.add(node.Pods[p], usage.GetContainer().GetName(), totals{sampledMillis: usage.GetSampledMillis(), cpuMicros: usage.GetCpuMicros()})
				}
			}
			if !killed || s.random.IntN(20) == 0 {
				pod, container := node.Pods[s.random.IntN(len(node.Pods))], s.random.IntN(2)
				next[node], killed = append(next[node], pod.Kill(container, end)), true
				s.add(pod, pod.Workload.Containers[container].Name, totals{kills: 1})
			}
		}
	}
	s.now = s.now.Add(length)
	return next
}

func (s *script) add(pod fleet.Pod, container string, more totals) {
	key := series{pod.Workload.Name, container}
	sum := s.want[key]
	s.want[key] = totals{sum.sampledMillis + more.sampledMillis, sum.cpuMicros + more.cpuMicros, sum.kills + more.kills}
}

// stutter repeats some messages later on, as agents do whose acknowledgements were lost.
func (s *script) stutter(messages scene, random *rand.Rand) scene {
	for _, node := range s.Nodes {
		for range 3 {
			messages[node] = append(messages[node], messages[node][random.IntN(len(messages[node]))])
		}
	}
	return messages
}

// play sends a scene, with a pause before each message, until all of it is acknowledged.
func (s *site) play(ctx context.Context, messages scene, pause time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	for node, messages := range messages {
		group.Go(func() error {
			for _, message := range messages {
				lapse(ctx, pause)
				if err := node.Send(ctx, s.js, message); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
