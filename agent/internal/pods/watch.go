package pods

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/snug-dev/snug/pkg/podgroup"
)

// NewClient returns a client for core/v1 alone. The generated one links in every API group, which
// would be most of the agent's memory.
func NewClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// Change is a pod before and after. Old is nil for a new pod, and New for a deleted one.
type Change struct{ Old, New *Pod }

// Watch follows one node's pods.
type Watch struct {
	source  *cache.ListWatch
	groups  podgroup.Rules
	changes chan Change
	synced  atomic.Pointer[cache.InformerSynced]
	failure atomic.Pointer[error]
}

// NewWatch prepares to follow the pods on node.
func NewWatch(client cache.Getter, node string, groups podgroup.Rules) *Watch {
	w := &Watch{groups: groups, changes: make(chan Change, 16)}
	api := cache.NewListWatchFromClient(client, "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", node))
	// The informer retries in silence, so readiness needs its own view of each attempt.
	w.source = &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := api.ListWithContext(ctx, options)
			w.failure.Store(&err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := api.WatchWithContext(ctx, options)
			w.failure.Store(&err)
			return stream, err
		},
	}
	return w
}

// Changes receives every change, in order.
func (w *Watch) Changes() <-chan Change { return w.changes }

// Ready says why the pods are not known, or may be out of date.
func (w *Watch) Ready() error {
	if err := w.failure.Load(); err != nil && *err != nil {
		return fmt.Errorf("cannot watch pods: %w", *err)
	}
	if synced := w.synced.Load(); synced == nil || !(*synced)() {
		return errors.New("waiting for the API server's list of pods")
	}
	return nil
}

// Run follows the pods until ctx ends. It retries for ever.
func (w *Watch) Run(ctx context.Context) {
	send := func(before, after any) {
		var change Change
		change.Old, _ = before.(*Pod)
		change.New, _ = after.(*Pod)
		select {
		case w.changes <- change:
		case <-ctx.Done():
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: w.source,
		ObjectType:    &corev1.Pod{},
		Transform: func(object any) (any, error) {
			if full, ok := object.(*corev1.Pod); ok {
				return Trim(full, w.groups), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { send(nil, pod) },
			UpdateFunc: send,
			DeleteFunc: func(pod any) {
				if tombstone, ok := pod.(cache.DeletedFinalStateUnknown); ok {
					pod = tombstone.Obj
				}
				send(pod, nil)
			},
		},
	})
	synced := cache.InformerSynced(informer.HasSynced)
	w.synced.Store(&synced)
	informer.RunWithContext(ctx)
}
