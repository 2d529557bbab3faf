package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/test/cluster"
)

// aggregatorPods runs pods with the aggregator's labels on the node host, whose kubelet does nothing but forward each
// pod's port 9091 to the given address. The API server in between is real.
func (s *site) aggregatorPods(addresses map[string]string) {
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
			return
		}
		conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
			if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData && stream.Headers().Get(corev1.PortHeader) == "9091" {
				go intermediate(stream, replied, addresses[path.Base(r.URL.Path)])
			}
			return nil
		})
		if conn != nil {
			<-conn.CloseChan()
		}
	}))
	s.t.Cleanup(kubelet.Close)
	s.create(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: host}, status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}",
		kubelet.Listener.Addr().(*net.TCPAddr).Port))
	for name := range addresses {
		s.aggregatorPod(name)
		_, err := s.Client.CoreV1().Pods(s.namespace).Patch(s.t.Context(), name, types.MergePatchType, []byte(`{"status": {"phase": "Running"}}`), metav1.PatchOptions{}, "status")
		require.NoError(s.t, err)
	}
}

func (s *site) aggregatorPod(name string) {
	s.create("{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", labels: {app.kubernetes.io/name: snug, app.kubernetes.io/component: aggregator}}, " +
		"spec: {nodeName: host, containers: [{name: aggregator, image: snug}]}}")
	s.t.Cleanup(func() {
		assert.NoError(s.t, s.Client.CoreV1().Pods(s.namespace).Delete(context.Background(), name, *metav1.NewDeleteOptions(0)))
	})
}

func intermediate(stream httpstream.Stream, replied <-chan struct{}, address string) {
	<-replied
	defer stream.Close()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(conn, stream)
		conn.Close()
	}()
	_, _ = io.Copy(stream, conn)
}

func TestThePortForwardFindsAndFollowsTheActiveAggregator(t *testing.T) {
	s := newSite(t)
	var active atomic.Value
	addresses := map[string]string{"a-dead": cluster.FreeAddress()}
	for _, name := range []string{"b", "c.dotted"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if active.Load() != name {
				http.Error(w, "standing by", http.StatusServiceUnavailable)
				return
			}
			assert.NoError(t, json.NewEncoder(w).Encode(api.Status{Version: name, Now: time.Now()}))
		}))
		t.Cleanup(server.Close)
		addresses[name] = server.Listener.Addr().String()
	}
	s.aggregatorPods(addresses)
	s.fails("503 Service Unavailable: standing by", "status")

	client, err := apiclient.Forward(s.Config, "")
	require.NoError(t, err)
	for _, name := range []string{"c.dotted", "c.dotted", "b"} {
		active.Store(name)
		status, err := client.Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, name, status.Version)
	}

	s.user("[{apiGroups: ['', apps], resources: [pods, deployments], verbs: [list]}]")
	s.fails(`cannot create resource "pods/portforward"`, "status", "--aggregator-namespace", s.namespace)
}

func TestStatusSaysWhyThereIsNoAggregatorToAsk(t *testing.T) {
	s, other := newSite(t), newSite(t)
	s.fails("is snug installed?", "status")
	s.aggregatorPod("snug")
	s.fails("the aggregator is Pending", "status")
	other.aggregatorPod("snug")
	s.fails("choose one with --aggregator-namespace", "status")
}
