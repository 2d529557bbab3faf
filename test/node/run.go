package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/node/sandbox"
)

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
	err = errors.Join(p.limit(cgroup, limitsOf(c)), cgroup.KillAsOne())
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
