// Package fleet stands in for the agents of a cluster. From a seed it makes
// workloads, their usage and their kills, and sends them as agents do.
//
//	f := fleet.Generate(1, fleet.Size{Nodes: 3, Workloads: 10, Pods: 30})
//	err := f.Create(ctx, client)
//	err = f.Feed(ctx, js, now.Add(-14*24*time.Hour), now, time.Hour)
package fleet

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Fleet is a cluster's workloads, with their pods placed on its nodes.
type Fleet struct {
	Workloads []Workload
	Nodes     []*Node
}

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	Kind, Namespace, Name string
	Replicas              int // a DaemonSet has a pod on each node instead
	Containers            []Container
	Annotations           map[string]string
}

// Container is a template and the habits of what runs in it.
type Container struct {
	Name             string
	Requests, Limits unit.Resources
	// Usage is the typical use of one replica.
	Usage unit.Resources
	// Daily is how far CPU swings about Usage over a day, from 0 to 1. Memory swings a fifth as far.
	Daily float64
	// PeakHour is when that swing is highest, in UTC.
	PeakHour float64
	// Noise is the spread of CPU between minutes and between seconds, as a log-normal's sigma.
	Noise float64
	// Runtime is what its agent says that it runs.
	Runtime report.Runtime
}

// Size is how much to generate. Each pod has two containers.
type Size struct{ Nodes, Workloads, Pods int }

// Generate makes a varied fleet: most workloads are small, a few have many
// replicas, and most request more than they use.
func Generate(seed uint64, size Size) *Fleet {
	random := rand.New(rand.NewPCG(seed, 1))
	teams := []string{"shop", "search", "billing", "media", "identity", "data", "mobile", "ads"}
	roles := []string{"api", "web", "worker", "cache", "gateway", "indexer", "scheduler", "notifier", "db"}

	workloads := make([]Workload, size.Workloads)
	for i := range workloads {
		w := Workload{
			Kind:       "Deployment",
			Namespace:  fmt.Sprintf("%s-%d", teams[random.IntN(len(teams))], i/1000),
			Name:       fmt.Sprintf("%s-%d", roles[random.IntN(len(roles))], i),
			Replicas:   1,
			Containers: []Container{container(random, "app", 150, 400*unit.Mi), container(random, "proxy", 20, 60*unit.Mi)},
		}
		if i%5 == 4 {
			w.Kind = "StatefulSet"
		}
		workloads[i] = w
	}
	for range size.Pods - size.Workloads {
		workloads[int(math.Pow(random.Float64(), 2)*float64(size.Workloads))].Replicas++
	}

	nodes := make([]string, size.Nodes)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("node-%d.pool.internal", i)
	}
	return New(seed, nodes, workloads)
}

func container(random *rand.Rand, name string, cpu unit.Millicores, memory unit.Bytes) Container {
	spread := func(sigma float64) float64 { return math.Exp(sigma * random.NormFloat64()) }
	c := Container{
		Name:     name,
		Usage:    unit.Resources{CPU: 2 + unit.Millicores(float64(cpu)*spread(1)), Memory: 8*unit.Mi + unit.Bytes(float64(memory)*spread(0.8))},
		Daily:    0.7 * random.Float64(),
		PeakHour: 14 + 3*random.NormFloat64(),
		Noise:    0.1 + 0.5*random.Float64(),
	}
	c.Requests.CPU = (unit.Millicores(float64(c.Usage.CPU)*3*spread(0.5))/50 + 1) * 50
	c.Requests.Memory = (unit.Bytes(float64(c.Usage.Memory)*(1.3+2*random.Float64()))/(64*unit.Mi) + 1) * 64 * unit.Mi
	c.Limits.Memory = 2 * c.Requests.Memory
	if random.IntN(2) == 0 {
		c.Limits.CPU = 4 * c.Requests.CPU
	}
	return c
}

// New spreads the pods of the given workloads evenly over the named nodes.
func New(seed uint64, nodes []string, workloads []Workload) *Fleet {
	random := rand.New(rand.NewPCG(seed, 2))
	f := &Fleet{Workloads: workloads}
	for _, name := range nodes {
		f.Nodes = append(f.Nodes, &Node{Name: name, run: random.Uint64()})
	}
	var floating []Pod
	for i := range workloads {
		w := &workloads[i]
		if w.Kind == "DaemonSet" {
			for ordinal, node := range f.Nodes {
				node.Pods = append(node.Pods, newPod(random, w, ordinal))
			}
			continue
		}
		for ordinal := range w.Replicas {
			floating = append(floating, newPod(random, w, ordinal))
		}
	}
	for i, pick := range random.Perm(len(floating)) {
		node := f.Nodes[i%len(f.Nodes)]
		node.Pods = append(node.Pods, floating[pick])
	}
	return f
}

// Pod is one replica.
type Pod struct {
	Workload *Workload
	Name     string
	// Revision counts the rollouts before the pod.
	Revision int

	seed    uint64
	started time.Time
}

func newPod(random *rand.Rand, w *Workload, ordinal int) Pod {
	pod := Pod{Workload: w, seed: random.Uint64()}
	pod.Name, pod.started = pod.generatedName(), started.Add(time.Duration(pod.seed>>44)*time.Second)
	if w.Kind == "StatefulSet" {
		pod.Name = fmt.Sprintf("%s-%d", w.Name, ordinal)
	}
	return pod
}

// generatedName has five characters at its end, as Kubernetes' have. Five hexadecimal ones would collide in a large fleet.
func (p Pod) generatedName() string {
	const choices = 36 * 36 * 36 * 36 * 36
	return fmt.Sprintf("%s-%05s", p.Workload.owner(p.Revision).GetName(), strconv.FormatUint(p.seed%choices, 36))
}

func (p Pod) withUID() *report.Pod {
	pod := p.wire()
	pod.Uid = fmt.Sprintf("%08x-0000-4000-8000-%012x", p.seed>>32, p.seed&0xffffffff)
	return pod
}

func (p Pod) wire() *report.Pod {
	return &report.Pod{Namespace: p.Workload.Namespace, Name: p.Name, Owner: p.Workload.owner(p.Revision)}
}

// owner is the direct controller of the workload's pods.
func (w *Workload) owner(revision int) *report.Owner {
	if w.Kind != "Deployment" {
		return &report.Owner{ApiVersion: "apps/v1", Kind: w.Kind, Name: w.Name}
	}
	hash := fnv.New64a()
	hash.Write([]byte(w.Name))
	return &report.Owner{ApiVersion: "apps/v1", Kind: "ReplicaSet", Name: fmt.Sprintf("%s-%010x", w.Name, hash.Sum64()>>24+uint64(revision))}
}
