// Package node stands in for a kubelet, for tests and the demo.
//
// Each pod that is bound to the node runs as real processes in real cgroups, laid out as a kubelet
// would. A container's args are the steps of test/load, whatever its image. The node writes pod
// status, restarts containers, resizes them in place and removes deleted pods.
//
// A test gets each of a kubelet's answers to a resize as it would on a real node:
//
//	Infeasible  ask for more than the node has, or change a Guaranteed pod's CPU under Options.StaticCPUManager
//	Deferred    raise a request after SetFull(true)
//	Error       lower a memory limit to what the container uses, such as with the load step cache=
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node/sandbox"
)

// Options change a node. The zero value suits most tests.
type Options struct {
	// Name is random by default.
	Name string
	// Memory is what all pods may use together, 4Gi by default. Past it the node has run out.
	Memory unit.Bytes
	// Layout names the cgroups. The default is Systemd.
	Layout Layout
	// RestartDelay is the pause before a container restarts, 1 s by default.
	RestartDelay time.Duration
	// StaticCPUManager makes any change to a Guaranteed pod's CPU Infeasible.
	StaticCPUManager bool
	// Swap lets containers use the machine's swap, if it has any.
	Swap bool
}

const nodeCPU = 8 * unit.Core

// A Node is a Node object and the pods that run on it.
type Node struct {
	Name string
	// CgroupRoot is for the agent's --cgroup-root. It shows this node's cgroups only.
	CgroupRoot string

	options Options
	cluster *cluster.Cluster
	sandbox *sandbox.Sandbox
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	full    atomic.Bool

	mu         sync.Mutex
	pods       map[types.UID]*Pod
	statusHeld bool
	faults     error
}

// New starts a node for one test, which it skips without root.
func New(t testing.TB, c *cluster.Cluster, options Options) *Node {
	t.Helper()
	n, err := Start(t.Context(), c, options)
	if errors.Is(err, sandbox.ErrUnavailable) {
		cluster.Unavailable(t, err.Error())
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Stop()) })
	return n
}

// Start registers a node and runs its pods. The caller must Stop it.
func Start(ctx context.Context, c *cluster.Cluster, options Options) (*Node, error) {
	options.Name = cmp.Or(options.Name, fmt.Sprintf("node-%08x", rand.Uint32()))
	options.Memory = cmp.Or(options.Memory, 4*unit.Gi)
	options.Layout = cmp.Or(options.Layout, Systemd)
	options.RestartDelay = cmp.Or(options.RestartDelay, time.Second)
	box, err := sandbox.Open(options.Memory)
	if err != nil {
		return nil, err
	}
	n := &Node{Name: options.Name, CgroupRoot: box.Root, options: options, cluster: c, sandbox: box, pods: map[types.UID]*Pod{}}
	if options.Swap {
		err = box.AllowSwap()
	}
	if err := cmp.Or(err, n.register(ctx)); err != nil {
		return nil, errors.Join(err, box.Close())
	}

	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
			fields.OneTermEqualSelector("spec.nodeName", n.Name)),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    n.sync,
			UpdateFunc: func(_, pod any) { n.sync(pod) },
			DeleteFunc: func(object any) {
				if pod, ok := object.(*corev1.Pod); ok {
					n.pod(pod).end()
				}
			},
		},
	})
	n.running.Go(func() { informer.RunWithContext(n.ctx) })
	return n, nil
}

func (n *Node) register(ctx context.Context) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:    *nodeCPU.Quantity(),
		corev1.ResourceMemory: *n.options.Memory.Quantity(),
		corev1.ResourcePods:   resource.MustParse("250"),
	}
	_, err := n.cluster.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity:    room,
			Allocatable: room,
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return err
}

// AgentArgs returns the flags that point snug-agent at this node, its cluster and a NATS.
func (n *Node) AgentArgs(natsURL string) []string {
	return []string{"--node-name", n.Name, "--cgroup-root", n.CgroupRoot, "--kubeconfig", n.cluster.Kubeconfig, "--nats-url", natsURL}
}

// HoldStatus lets pods run on without a word to the API server, until the function returned is called.
func (n *Node) HoldStatus() (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.statusHeld = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.statusHeld = false
		for _, pod := range n.pods {
			pod.statusChanged()
		}
	}
}

// Stop kills the pods and removes their cgroups. It returns any fault that the node had on the way.
// The objects stay in the API server.
func (n *Node) Stop() error {
	n.cancel()
	n.running.Wait()
	return errors.Join(n.faults, n.sandbox.Close())
}

func (n *Node) sync(object any) {
	spec := object.(*corev1.Pod)
	pod := n.pod(spec)
	pod.resize(spec)
	if spec.DeletionTimestamp != nil {
		pod.end()
	}
}

// pod returns the running pod for an object, and starts it the first time.
func (n *Node) pod(spec *corev1.Pod) *Pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pods[spec.UID] == nil {
		pod := newPod(n, spec)
		n.pods[spec.UID] = pod
		n.running.Go(pod.run)
		n.running.Go(pod.writeStatus)
	}
	return n.pods[spec.UID]
}

func (n *Node) fault(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !errors.Is(err, context.Canceled) {
		n.faults = errors.Join(n.faults, err)
	}
}
