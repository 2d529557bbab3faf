package pods

import corev1 "k8s.io/api/core/v1"

// PendingResize is the condition PodResizePending, or PodResizeInProgress with reason Error.
type PendingResize struct {
	Reason, Message string
	// These tell a second refused resize from the first.
	generation, sinceUnix int64
}

// SameAs reports whether two conditions are one answer to one resize.
func (r PendingResize) SameAs(other PendingResize) bool {
	if r.Reason == corev1.PodReasonError {
		// The message quotes the container's usage, which differs at each of the kubelet's retries.
		other.Message = r.Message
	}
	return r == other
}

func pendingResizes(pod *corev1.Pod) (resizes []PendingResize) {
	for _, kind := range []corev1.PodConditionType{corev1.PodResizeInProgress, corev1.PodResizePending} {
		// A resize that is in progress and going well has no reason.
		if c := condition(pod, kind); c != nil && (c.Reason == corev1.PodReasonError || kind == corev1.PodResizePending && c.Reason != "") {
			resizes = append(resizes, PendingResize{c.Reason, c.Message, c.ObservedGeneration, c.LastTransitionTime.Unix()})
		}
	}
	return resizes
}
