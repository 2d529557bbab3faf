package pods

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Eviction is one container's part in an eviction for memory.
type Eviction struct {
	// ID stands in for the container's ID, which the kubelet may wipe from an evicted pod's status.
	// It is the same each time the pod is read.
	ID        string
	Container *report.Container
	At        time.Time
	// Usage is zero if the kubelet does not give it.
	Usage unit.Bytes
}

// The kubelet tells why it evicted a pod only in prose.
const lowOnMemory = "low on resource: memory"

var aboveRequest = regexp.MustCompile(`Container (\S+) was using (\S+), request is`)

// evictions names the containers that were above their request, or the first one if none was.
func evictions(pod *corev1.Pod, containers []*report.Container) []Eviction {
	if pod.Status.Reason != "Evicted" || !strings.Contains(pod.Status.Message, lowOnMemory) {
		return nil
	}
	var found []Eviction
	add := func(i int, usage unit.Bytes) {
		if i >= 0 {
			id := sha256.Sum256([]byte(string(pod.UID) + "/" + containers[i].GetName()))
			found = append(found, Eviction{ID: hex.EncodeToString(id[:]), Container: containers[i], At: evictedAt(pod), Usage: usage})
		}
	}
	for _, match := range aboveRequest.FindAllStringSubmatch(pod.Status.Message, -1) {
		var usage unit.Bytes
		if usage.UnmarshalText([]byte(match[2])) == nil {
			add(slices.IndexFunc(containers, func(c *report.Container) bool { return c.GetName() == match[1] }), usage)
		}
	}
	if found == nil {
		add(slices.IndexFunc(containers, func(c *report.Container) bool { return c.GetRole() == report.Role_ROLE_APP }), 0)
	}
	return found
}

// evictedAt never says "now": an evicted pod stays for days, and each new agent reads it again.
func evictedAt(pod *corev1.Pod) time.Time {
	if c := condition(pod, corev1.DisruptionTarget); c != nil && !c.LastTransitionTime.IsZero() {
		return c.LastTransitionTime.Time
	}
	latest := pod.CreationTimestamp.Time
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil && ended.FinishedAt.After(latest) {
			latest = ended.FinishedAt.Time
		}
	}
	return latest
}
