package apiclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const (
	aggregatorLabels = "app.kubernetes.io/name=snug,app.kubernetes.io/component=aggregator"
	aggregatorPort   = "9091"
)

// forwarder reaches aggregator pods by port-forward. It opens no local port, which other users of the machine could
// ride on: each HTTP connection is a stream of its own, to the host POD.NAMESPACE.
type forwarder struct {
	config    *rest.Config
	core      corev1client.CoreV1Interface
	namespace string
}

// addresses lists the running aggregators, active or standby.
func (f forwarder) addresses(ctx context.Context) ([]string, error) {
	pods, err := f.core.Pods(f.namespace).List(ctx, metav1.ListOptions{LabelSelector: aggregatorLabels})
	if apierrors.IsForbidden(err) && f.namespace == "" {
		return nil, fmt.Errorf("find the aggregator (name its namespace with --aggregator-namespace): %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("find the aggregator: %w", err)
	}
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("no pod has the labels %s: is snug installed?", aggregatorLabels)
	}
	var addresses, namespaces []string
	for _, pod := range pods.Items {
		namespaces = append(namespaces, pod.Namespace)
		if pod.Status.Phase == corev1.PodRunning {
			addresses = append(addresses, "http://"+net.JoinHostPort(pod.Name+"."+pod.Namespace, aggregatorPort))
		}
	}
	// Anyone may put these labels on a pod of their own, so never guess between namespaces.
	if namespaces = slices.Compact(namespaces); len(namespaces) > 1 {
		return nil, fmt.Errorf("there are aggregators in the namespaces %s: choose one with --aggregator-namespace", strings.Join(namespaces, ", "))
	}
	if len(addresses) == 0 {
		pod := pods.Items[0]
		return nil, fmt.Errorf("the aggregator is %s, not Running: see `kubectl describe pod -n %s %s`", pod.Status.Phase, pod.Namespace, pod.Name)
	}
	return addresses, nil
}

func (f forwarder) dial(_ context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	dot := strings.LastIndexByte(host, '.')
	conn, err := f.upgrade(host[dot+1:], host[:dot])
	if err != nil {
		return nil, fmt.Errorf("port-forward: %w", err)
	}
	stream := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return conn.CreateStream(headers)
	}
	problems, err := stream(corev1.StreamTypeError)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("port-forward: %w", err), conn.Close())
	}
	data, err := stream(corev1.StreamTypeData)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("port-forward: %w", err), conn.Close())
	}

	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(data, far) // a failure on either side shows as a closed pipe
		_ = conn.Close()
	}()
	go func() {
		_, _ = io.Copy(far, data)
		_ = far.Close()
	}()
	go func() { _, _ = io.Copy(io.Discard, problems) }() // an unread stream would stall the others
	return near, nil
}

// upgrade connects as kubectl does: by WebSocket, which passes proxies, else by SPDY, for servers before 1.31.
func (f forwarder) upgrade(namespace, pod string) (httpstream.Connection, error) {
	url := f.core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, f.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(f.config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	conn, _, err := portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	return conn, err
}
