package benchmark

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
)

const killPause = 200 * time.Millisecond

// timeKills kills a container of another Deployment five times a second until stop is closed. It returns, in rising
// order, how long each kill took from its agent to an annotation seen by a watch.
func (r *rig) timeKills(ctx context.Context, stop <-chan struct{}) ([]time.Duration, error) {
	client, err := metadata.NewForConfig(r.cluster.Config)
	if err != nil {
		return nil, err
	}
	deployments := client.Resource(appsv1.SchemeGroupVersion.WithResource("deployments"))
	list, err := deployments.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	watch, err := deployments.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return nil, err
	}
	defer watch.Stop()

	var mu sync.Mutex
	var took []time.Duration
	waiting := map[string]time.Time{}
	go func() {
		for event := range watch.ResultChan() {
			if object, ok := event.Object.(*metav1.PartialObjectMetadata); ok && strings.Contains(object.Annotations[annotation.Key], `"lastOOM"`) {
				mu.Lock()
				if killed, found := waiting[object.Name]; found {
					took = append(took, time.Since(killed))
					delete(waiting, object.Name)
				}
				mu.Unlock()
			}
		}
	}()

	var sending errgroup.Group
	victims := map[string]bool{}
kills:
	for _, agent := range r.agents.all {
		pod := agent.Pods[0]
		if pod.Workload.Kind != "Deployment" || victims[pod.Workload.Name] {
			continue
		}
		select {
		case <-stop:
			break kills
		case <-time.After(killPause):
		}
		now := time.Now()
		victims[pod.Workload.Name] = true
		mu.Lock()
		waiting[pod.Workload.Name] = now
		mu.Unlock()
		sending.Go(func() error { return agent.Send(ctx, agent.js, pod.Kill(0, now)) })
	}
	if err := sending.Wait(); err != nil {
		return nil, err
	}
	err = cluster.Await(ctx, func(context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if len(waiting) > 0 {
			return fmt.Errorf("%d kills are not published", len(waiting))
		}
		slices.Sort(took)
		return nil
	})
	return took, err
}

// timeBarePatches annotates a namespace each second until stop is closed, which shows how slow the API server itself is
// meanwhile. The times are in rising order.
func (r *rig) timeBarePatches(ctx context.Context, stop <-chan struct{}) (took []time.Duration, err error) {
	for tick := time.NewTicker(time.Second); ; {
		began, patch := time.Now(), fmt.Appendf(nil, `{"metadata": {"annotations": {"turn": "%d"}}}`, len(took))
		if _, err := r.cluster.Client.CoreV1().Namespaces().Patch(ctx, metav1.NamespacePublic, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return nil, err
		}
		took = append(took, time.Since(began))
		select {
		case <-stop:
			slices.Sort(took)
			return took, nil
		case <-tick.C:
		}
	}
}
