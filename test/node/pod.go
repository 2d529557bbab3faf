package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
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
	generation int64
	phase      corev1.PodPhase
	eviction   string
	conditions []corev1.PodCondition
	deleted    bool
}

type container struct {
	name          string
	steps         []string
	init, sidecar bool

	status corev1.ContainerStatus
	cgroup *sandbox.Cgroup // nil between runs
	load   *sandbox.Load   // of the latest run
}

func newPod(n *Node, spec *corev1.Pod) *Pod {
	p := &Pod{
		Namespace: spec.Namespace, Name: spec.Name, node: n, spec: spec, generation: spec.Generation,
		phase: corev1.PodPending, dirty: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	p.ctx, p.cancel = context.WithCancel(n.ctx)
	for i, c := range slices.Concat(spec.Spec.InitContainers, spec.Spec.Containers) {
		init := i < len(spec.Spec.InitContainers)
		p.containers = append(p.containers, &container{
			name: c.Name, steps: c.Args, init: init, sidecar: init && c.RestartPolicy != nil,
			status: corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, Resources: &c.Resources,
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

func (p *Pod) run() {
	succeeded, err := p.runContainers()
	p.cancel()
	p.node.fault(err)
	p.update(func() {
		if p.phase = corev1.PodFailed; succeeded {
			p.phase = corev1.PodSucceeded
		}
	})
}

func (p *Pod) runContainers() (succeeded bool, err error) {
	// The sandbox's process is why a pod of one container fills up before the container does.
	pause, err := p.makeCgroups()
	if err != nil {
		return false, err
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		err = errors.Join(err, p.removeCgroup(pause), p.cgroup.Remove())
		p.cgroup = nil
	}()
	if _, err := pause.Start(p.ctx); err != nil {
		return false, err
	}

	var sidecars, apps sync.WaitGroup
	defer sidecars.Wait()
	defer p.cancel()
	results := make([]bool, len(p.containers))
	for i, c := range p.containers {
		switch {
		case c.sidecar:
			results[i] = true
			sidecars.Go(func() { p.keepRunning(c) })
		case c.init:
			if results[i] = p.keepRunning(c); !results[i] {
				return false, nil
			}
		default:
			apps.Go(func() { results[i] = p.keepRunning(c) })
		}
	}
	apps.Wait()
	return !slices.Contains(results, false), nil
}

func (p *Pod) makeCgroups() (pause *sandbox.Cgroup, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	podPath, pausePath := p.paths(newID())
	if p.cgroup, err = p.node.sandbox.Make(podPath); err != nil {
		return nil, err
	}
	if err := p.limitPod(); err != nil {
		return nil, err
	}
	return p.node.sandbox.Make(pausePath)
}

func (p *Pod) paths(containerID string) (pod, container string) {
	uid := cmp.Or(p.spec.Annotations["kubernetes.io/config.hash"], string(p.spec.UID))
	return p.node.options.Layout.Paths(uid, containerID)
}

// removeCgroup also removes the scope around crun's child.
func (p *Pod) removeCgroup(cgroup *sandbox.Cgroup) error {
	if p.node.options.Layout == Crun {
		cgroup = cgroup.Parent()
	}
	return cgroup.Remove()
}

// keepRunning follows the restart policy, and reports whether the last run succeeded.
func (p *Pod) keepRunning(c *container) bool {
	for {
		succeeded, err := p.runOnce(c)
		p.node.fault(err)
		policy := p.spec.Spec.RestartPolicy
		again := c.sidecar || policy == corev1.RestartPolicyAlways && !c.init || policy != corev1.RestartPolicyNever && !succeeded
		if err != nil || !again {
			return succeeded
		}
		select {
		case <-p.ctx.Done():
			return false
		case <-time.After(p.node.options.RestartDelay):
		}
	}
}

func (p *Pod) runOnce(c *container) (succeeded bool, err error) {
	id := newID()
	_, path := p.paths(id)
	cgroup, err := p.node.sandbox.Make(path)
	if err != nil {
		return false, err
	}
	p.mu.Lock()
	c.cgroup = cgroup
	err = errors.Join(cgroup.Limit(limitsOf(c)), cgroup.KillAsOne())
	p.mu.Unlock()

	started := metav1.Now()
	var load *sandbox.Load
	if err == nil {
		load, err = cgroup.Start(context.WithoutCancel(p.ctx), c.steps...)
	}
	if err != nil {
		return false, err
	}
	p.update(func() {
		if c.status.State.Terminated != nil {
			c.status.LastTerminationState = c.status.State
			c.status.RestartCount++
		}
		c.load, c.status.ContainerID, c.status.Ready = load, runtimePrefix+id, true
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
		if !c.init {
			p.phase = corev1.PodRunning
		}
	})

	defer context.AfterFunc(p.ctx, load.Kill)()
	ended := &corev1.ContainerStateTerminated{ContainerID: runtimePrefix + id, StartedAt: started, Reason: "Completed"}
	succeeded = load.Wait() == nil
	kills, err := cgroup.Kills()
	if ended.FinishedAt = metav1.Now(); !succeeded {
		if ended.ExitCode, ended.Reason = 137, "Error"; kills > 0 {
			ended.Reason = "OOMKilled"
		}
	}
	p.update(func() {
		err = errors.Join(err, p.removeCgroup(cgroup))
		c.cgroup, c.status.Ready, c.status.State = nil, false, corev1.ContainerState{Terminated: ended}
	})
	return succeeded, err
}

const runtimePrefix = "containerd://"

func newID() string {
	var id [32]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}
