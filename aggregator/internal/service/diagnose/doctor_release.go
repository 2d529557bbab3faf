package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

const snugLabel = "app.kubernetes.io/name=snug"

// A trouble is why pods are not ready, in words that do not depend on which pod it is.
type trouble struct{ what, remedy string }

func troubleOf(pod *corev1.Pod) (t trouble, found bool) {
	const readLog = "`kubectl logs` has the cause, with --previous after a restart."
	if pod.Spec.NodeName == "" {
		return trouble{"is not scheduled", "`kubectl describe pod` says why. An aggregator waits for its claim, and an agent for its node to be " +
			"below its limit of pods."}, true
	}
	if len(pod.Status.ContainerStatuses) == 0 {
		return trouble{"has not started", "See whether its node is Ready."}, true
	}
	status := pod.Status.ContainerStatuses[0]
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return !s.Ready }); i >= 0 {
		status = pod.Status.ContainerStatuses[i]
	}
	waiting, last := status.State.Waiting, status.LastTerminationState.Terminated
	switch {
	case status.Ready:
		return t, false
	case last != nil && last.Reason == "OOMKilled":
		return trouble{"is killed for lack of memory", "Raise its `resources` in the chart, or aggregator.sizeForNodes."}, true
	case waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason):
		return trouble{"cannot pull " + status.Image, "Set the chart's image.repository and image.tag to what you pushed, and imagePullSecrets if need be."}, true
	case last != nil && status.State.Running == nil:
		return trouble{"keeps exiting", readLog}, true
	case waiting != nil:
		return trouble{"waits in " + waiting.Reason, "`kubectl describe pod` says what for."}, true
	}
	return trouble{"runs, and is not ready", "It may just have started. An agent needs DNS, and a way to NATS on port 4222. " + readLog}, true
}

func (x *Examination) checkPods(ctx context.Context) (string, error) {
	total, ready, troubled := 0, 0, map[trouble][]string{}
	err := kube.Each(ctx, x.clients.Typed.CoreV1().Pods(x.Namespace).List, snugLabel, func(pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			return nil
		}
		total++
		if t, found := troubleOf(pod); found {
			troubled[t] = append(troubled[t], pod.Name)
		} else {
			ready++
		}
		return nil
	})
	for _, t := range slices.SortedFunc(maps.Keys(troubled), func(a, b trouble) int { return strings.Compare(a.what, b.what) }) {
		x.find(true, fmt.Sprintf("A pod %s: %s", t.what, format.Some(troubled[t])), t.remedy)
	}
	return fmt.Sprintf("%d of %d ready", ready, total), err
}

// checkAggregator adds all that `snug status` finds, which covers the aggregator's own rights.
func (x *Examination) checkAggregator(ctx context.Context) (string, error) {
	if x.aggregator == nil {
		return "not checked", nil
	}
	aggregator, err := x.aggregator(x.Namespace)
	if err != nil {
		return "", err
	}
	status, err := aggregator.Status(ctx)
	if err != nil {
		x.find(true, "The aggregator does not answer: "+err.Error(),
			"Mend any fault above first. If its pod runs, `kubectl logs -n "+x.Namespace+" deploy/snug-aggregator` says what it waits for.")
		return "no answer", nil
	}
	h := HealthOf(status, x.nodes)
	for _, f := range h.Findings {
		x.find(f.Fault, f.What, f.Remedy)
	}
	x.Agents = h.Nodes
	return fmt.Sprintf("version %s, with %s", status.Version, format.Counted(status.Workloads, "workload")), nil
}
