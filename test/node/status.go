package node

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (p *Pod) statusChanged() {
	select {
	case p.dirty <- struct{}{}:
	default:
	}
}

// writeStatus keeps the API server up to date. Like a kubelet it runs behind, and waits out an outage.
func (p *Pod) writeStatus() {
	ctx := p.node.ctx
	for {
		select {
		case <-p.dirty:
		case <-ctx.Done():
			return
		}
		p.node.mu.Lock()
		held := p.node.statusHeld
		p.node.mu.Unlock()
		if held {
			continue
		}
		switch err := p.send(ctx); {
		case apierrors.IsNotFound(err):
			return
		case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
			p.node.fault(err)
		case err != nil:
			time.AfterFunc(time.Second, p.statusChanged)
		}
	}
}

func (p *Pod) send(ctx context.Context) error {
	p.mu.Lock()
	status := p.status()
	over := p.deleted && (p.phase == corev1.PodFailed || p.phase == corev1.PodSucceeded)
	p.mu.Unlock()

	pods := p.node.cluster.Client.CoreV1().Pods(p.Namespace)
	if over {
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &p.spec.UID}}
		if err := pods.Delete(ctx, p.Name, options); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	_, err = pods.Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (p *Pod) status() corev1.PodStatus {
	status := corev1.PodStatus{Phase: p.phase, StartTime: &p.spec.CreationTimestamp, ObservedGeneration: p.desired.Generation}
	if p.eviction != "" && p.phase == corev1.PodFailed {
		status.Reason, status.Message = "Evicted", p.eviction
	}
	ready := corev1.ConditionTrue
	for _, c := range p.containers {
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
			continue
		}
		status.ContainerStatuses = append(status.ContainerStatuses, c.status)
		if !c.status.Ready {
			ready = corev1.ConditionFalse
		}
	}
	status.Conditions = append([]corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}, p.conditions...)
	for _, resize := range []*corev1.PodCondition{p.resizePending, p.resizeError} {
		if resize != nil {
			status.Conditions = append(status.Conditions, *resize)
		}
	}
	return status
}
