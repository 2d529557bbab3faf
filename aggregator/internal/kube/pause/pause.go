// Package pause keeps the switch that stops all resizing in a cluster. It is a ConfigMap in snug's namespace, which is
// there only while the switch is on. The chart does not own it, so no upgrade or GitOps sync removes it.
package pause

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	applyv1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

// Name is the ConfigMap's.
const Name = "snug-pause"

const restoreKey, byKey = "restore", "by"

func from(m *corev1.ConfigMap) *target.Pause {
	restore, _ := strconv.ParseBool(m.Data[restoreKey]) // whatever it holds, it pauses
	return &target.Pause{On: true, Restore: restore, By: m.Data[byKey], Since: m.CreationTimestamp.Time}
}

// Read returns the switch in snug's namespace.
func Read(ctx context.Context, client kubernetes.Interface, namespace string) (target.Pause, error) {
	m, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return target.Pause{}, nil
	case err != nil:
		return target.Pause{}, fmt.Errorf("read ConfigMap %s/%s: %w", namespace, Name, err)
	}
	return *from(m), nil
}

// Set turns the switch on, with p's Restore and By.
func Set(ctx context.Context, client kubernetes.Interface, namespace string, p target.Pause) error {
	m := applyv1.ConfigMap(Name, namespace).WithData(map[string]string{restoreKey: strconv.FormatBool(p.Restore), byKey: p.By})
	if _, err := client.CoreV1().ConfigMaps(namespace).Apply(ctx, m, metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true}); err != nil {
		return fmt.Errorf("write ConfigMap %s/%s: %w", namespace, Name, err)
	}
	return nil
}

// Clear turns the switch off, if it is on.
func Clear(ctx context.Context, client kubernetes.Interface, namespace string) error {
	if err := client.CoreV1().ConfigMaps(namespace).Delete(ctx, Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete ConfigMap %s/%s: %w", namespace, Name, err)
	}
	return nil
}

// Switch follows the ConfigMap while it runs.
type Switch struct {
	*informer.Informer[target.Pause]
	namespace string
}

// Watch returns a Switch, which calls changed after each change.
func Watch(client kubernetes.Interface, namespace string, changed func()) Switch {
	source := informer.Selected(client.CoreV1().ConfigMaps(namespace), "", fields.OneTermEqualSelector(metav1.ObjectNameField, Name).String())
	return Switch{informer.New("configmaps", source, from, func(informer.Name, *target.Pause, *target.Pause) { changed() }), namespace}
}

// State is on until the switch has been read.
func (s Switch) State() target.Pause {
	unread := !s.Synced() // in this order, or a list that lands in between would read as off
	return ptr.Deref(s.Get(s.namespace, Name), target.Pause{On: unread})
}
