package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Resize sends a strategic merge patch to a pod's resize subresource, under the name by which snug knows its own resizes.
func Resize(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, patch []byte) error {
	_, err := client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager}, "resize")
	return err
}

// IsRefusal says that validation, admission or a lack of rights has turned a write down, so a retry would not help.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}
