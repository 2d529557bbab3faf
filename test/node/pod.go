package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// A Pod is one that runs on the node.
type Pod struct {
	Namespace, Name string

	node       *Node
	spec       *corev1.Pod // as first seen
	containers []*container
	ctx        context.Context
	cancel     context.CancelFunc
	dirty      chan struct{}

	mu         sync.Mutex // guards the rest, and the containers' state
	changed    chan struct{}
	cgroup     *sandbox.Cgroup
	phase      corev1.PodPhase
	eviction   string
	conditions []corev1.PodCondition
	deleted    bool

	desired                    *corev1.Pod // as last seen
	allocatedGeneration        int64
	resizePending, resizeError *corev1.PodCondition
	resizeTimer                *time.Timer
}

type container struct {
	name          string
	steps         []string
	init, sidecar bool

	allocated *corev1.ResourceRequirements
	status    corev1.ContainerStatus
	cgroup    *sandbox.Cgroup // nil between runs
	load      *sandbox.Load   // of the latest run
}

func newPod(n *Node, spec *corev1.Pod) *Pod {
	p := &Pod{
		Namespace: spec.Namespace, Name: spec.Name, node: n, spec: spec, desired: spec,
		phase: corev1.PodPending, dirty: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	p.ctx, p.cancel = context.WithCancel(n.ctx)
	for i, c := range slices.Concat(spec.Spec.InitContainers, spec.Spec.Containers) {
		init := i < len(spec.Spec.InitContainers)
		p.containers = append(p.containers, &container{
			name: c.Name, steps: c.Args, init: init, sidecar: init && c.RestartPolicy != nil, allocated: &c.Resources,
			status: corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, Resources: &c.Resources, AllocatedResources: c.Resources.Requests,
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}},
			},
		})
	}
	return p
}

// Load waits for a container to start, and returns the process of its latest run.
func (p *Pod) Load(ctx context.Context, name string) (*sandbox.Load, error) {
	for {
		p.mu.Lock()
		load, changed := p.container(name).load, p.changed
		p.mu.Unlock()
		if load != nil {
			return load, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for container %s: %w", name, ctx.Err())
		case <-p.ctx.Done():
			p.mu.Lock()
			defer p.mu.Unlock()
			if load = p.container(name).load; load == nil {
				return nil, fmt.Errorf("pod %s ended before container %s started", p.Name, name)
			}
			return load, nil
		}
	}
}

// Status returns a container's status, which the API server may not have yet.
func (p *Pod) Status(name string) corev1.ContainerStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.container(name).status
}

// ContainerID returns the ID of a container's latest run, without the runtime's prefix.
func (p *Pod) ContainerID(name string) string {
	return strings.TrimPrefix(p.Status(name).ContainerID, runtimePrefix)
}

// SetReady is the result of a running container's readiness probe. Each run starts ready.
func (p *Pod) SetReady(name string, ready bool) {
	p.update(func() {
		status := &p.container(name).status
		status.Ready = ready && status.State.Running != nil
	})
}

// KillCgroup writes to the cgroup.kill of a running container, as a runtime may to stop it. With no name it writes
// to the pod's, as Talos's OOM handler does.
func (p *Pod) KillCgroup(name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if name == "" {
		return p.cgroup.Kill()
	}
	return p.container(name).cgroup.Kill()
}

// Delete deletes the pod's object at once. The node then kills it.
func (p *Pod) Delete(ctx context.Context) error {
	return p.node.cluster.Client.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, *metav1.NewDeleteOptions(0))
}

// Evict ends the pod as a kubelet does when memory is low, blaming a container that uses this much.
func (p *Pod) Evict(name string, usage unit.Bytes) {
	p.update(func() {
		p.eviction = fmt.Sprintf("The node was low on resource: memory. Threshold quantity: 100Mi, available: 51200Ki. "+
			"Container %s was using %dKi, request is %s, has larger consumption of memory. ",
			name, usage/unit.Ki, p.container(name).status.Resources.Requests.Memory())
		p.conditions = []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet,
			Message: p.eviction, LastTransitionTime: metav1.Now(),
		}}
	})
	p.cancel()
}

func (p *Pod) container(name string) *container {
	return p.containers[slices.IndexFunc(p.containers, func(c *container) bool { return c.name == name })]
}

// end is for a pod that was deleted.
func (p *Pod) end() {
	p.update(func() { p.deleted = true })
	p.cancel()
}

// update changes the pod's state and has its status written.
func (p *Pod) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.changed)
	p.changed = make(chan struct{})
	p.statusChanged()
}
