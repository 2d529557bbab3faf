package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// site is the Deployment web, whose one pod requests a core, under an HPA at 50%. No controller runs, so a test rolls the pods.
type site struct {
	*cluster.Cluster
	t   *testing.T
	ref workload.Ref
}

func newSite(t *testing.T) *site {
	c := cluster.Shared(t)
	s := &site{c, t, workload.Ref{Group: "apps", Kind: "Deployment", Namespace: c.Namespace(t), Name: "web"}}
	var deployment appsv1.Deployment
	var hpa autoscalingv2.HorizontalPodAutoscaler
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 1Gi}}}]}}}}`), &deployment))
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {name: web}, spec: {maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`), &hpa))
	_, err := c.Client.AppsV1().Deployments(s.ref.Namespace).Create(t.Context(), &deployment, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = c.Client.AutoscalingV2().HorizontalPodAutoscalers(s.ref.Namespace).Create(t.Context(), &hpa, metav1.CreateOptions{})
	require.NoError(t, err)
	s.startPod()
	s.advise(573, 1024, 500, 500)
	return s
}

func (s *site) deployment() *appsv1.Deployment {
	d, err := s.Client.AppsV1().Deployments(s.ref.Namespace).Get(s.t.Context(), "web", metav1.GetOptions{})
	require.NoError(s.t, err)
	return d
}

func (s *site) hpa() *autoscalingv2.HorizontalPodAutoscaler {
	hpa, err := s.Client.AutoscalingV2().HorizontalPodAutoscalers(s.ref.Namespace).Get(s.t.Context(), "web", metav1.GetOptions{})
	require.NoError(s.t, err)
	return hpa
}

func (s *site) pods() []corev1.Pod {
	list, err := s.Client.CoreV1().Pods(s.ref.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return list.Items
}

func (s *site) startPod() string {
	template := s.deployment().Spec.Template
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", Labels: template.Labels}, Spec: template.Spec}
	pod, err := s.Client.CoreV1().Pods(s.ref.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return pod.Name
}

// roll leaves one pod, of today's template.
func (s *site) roll() {
	old := metav1.ListOptions{FieldSelector: "metadata.name!=" + s.startPod()}
	require.NoError(s.t, s.Client.CoreV1().Pods(s.ref.Namespace).DeleteCollection(s.t.Context(), metav1.DeleteOptions{}, old))
}

// advise publishes a CPU request that goes with a scale point, and some Mi of memory.
func (s *site) advise(cpu, mi, from, to int64) {
	millicores := func(n int64) unit.Resources { return unit.Resources{CPU: unit.Millicores(n)} }
	value, err := annotation.Recommendation{
		Containers: []annotation.Container{{Name: "app", Role: annotation.RoleApp, Requests: unit.Resources{CPU: unit.Millicores(cpu), Memory: unit.Bytes(mi) * unit.Mi}}},
		WithHPA: &annotation.WithHPA{Containers: map[string]annotation.Size{"app": {Requests: millicores(cpu)}}, Targets: []annotation.HPATarget{{
			HPA: "web", Resource: "cpu", Utilization: workload.Utilization(to, cpu), ScalePoint: millicores(to), CurrentScalePoint: millicores(from),
		}}},
	}.Encode()
	require.NoError(s.t, err)
	s.edit(fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, annotation.Key, value))
}

func (s *site) edit(patch string) {
	_, err := s.Client.AppsV1().Deployments(s.ref.Namespace).Patch(s.t.Context(), "web", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

// state is the template's requests and the HPA's target, as "573m 1Gi at 87%" or "573m 1Gi at 500m".
func (s *site) state() string {
	requests, target := s.deployment().Spec.Template.Spec.Containers[0].Resources.Requests, s.hpa().Spec.Metrics[0].Resource.Target
	if target.AverageValue != nil {
		return fmt.Sprintf("%v %v at %v", requests.Cpu(), requests.Memory(), target.AverageValue)
	}
	return fmt.Sprintf("%v %v at %d%%", requests.Cpu(), requests.Memory(), *target.AverageUtilization)
}

// scalePoints has the one that the HPA would work out for the template's pods, and then for each that runs.
func (s *site) scalePoints() (points []int64) {
	target := s.hpa().Spec.Metrics[0].Resource.Target
	if target.AverageValue != nil {
		return []int64{target.AverageValue.MilliValue()}
	}
	for _, pod := range append([]corev1.Pod{{Spec: s.deployment().Spec.Template.Spec}}, s.pods()...) {
		points = append(points, pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()*int64(*target.AverageUtilization)/100)
	}
	return points
}

// A call is a request on its way to the API server.
type call struct {
	*http.Request
	body string
	next http.RoundTripper
}

var errCut = errors.New("the connection was cut")

func (c call) send() (*http.Response, error) {
	request := c.Clone(context.WithoutCancel(c.Context()))
	if c.body != "" {
		request.Body = io.NopCloser(strings.NewReader(c.body))
	}
	return c.next.RoundTrip(request)
}

// arrive sends a request whose answer nobody waits for.
func (c call) arrive() {
	if response, err := c.send(); err == nil {
		_ = response.Body.Close()
	}
}

func (c call) loseAnswer() (*http.Response, error) {
	c.arrive()
	return nil, errCut
}

func (c call) unavailable() (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: io.NopCloser(&bytes.Buffer{}), Request: c.Request}, nil
}

// writes says that the call changes an object of this resource, at this path.
func (c call) writes(resource, path string) bool {
	return c.Method == http.MethodPatch && !c.URL.Query().Has("dryRun") && strings.Contains(c.URL.Path, resource) &&
		strings.Contains(c.body, `"op":"add","path":"`+path)
}

func (c call) writesHPA() bool      { return c.writes("/horizontalpodautoscalers/", "/spec") }
func (c call) writesTemplate() bool { return c.writes("/deployments/", "/spec/template") }

type network struct {
	next  http.RoundTripper
	carry func(call) (*http.Response, error)
}

func (n network) RoundTrip(request *http.Request) (*http.Response, error) {
	c := call{Request: request, next: n.next}
	if request.Body != nil {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		c.body = string(body)
	}
	return n.carry(c)
}

// client is one run of snug, whose calls are carried by a function.
func (s *site) client(carry func(call) (*http.Response, error)) *Client {
	config := rest.CopyConfig(s.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return network{next, carry} })
	reading, err := workloads.New(config)
	require.NoError(s.t, err)
	client := New(reading)
	client.poll = 5 * time.Millisecond
	return client
}

// once is a client that has one call, the first that matches, carried in another way.
func (s *site) once(matches func(call) bool, carry func(call) (*http.Response, error)) *Client {
	var met atomic.Bool
	s.t.Cleanup(func() { require.True(s.t, met.Load(), "the call was never made") })
	return s.client(func(c call) (*http.Response, error) {
		if matches(c) && !met.Swap(true) {
			return carry(c)
		}
		return c.send()
	})
}

func (s *site) prepare(client *Client, options Options) *Change {
	change, err := client.Prepare(s.t.Context(), s.ref, options)
	require.NoError(s.t, err)
	return change
}

// commit takes a change as far as its rollout, and returns its last step.
func (s *site) commit(options Options) (finish func() error) {
	client := s.client(call.send)
	change := s.prepare(client, options)
	require.NoError(s.t, client.Commit(s.t.Context(), change))
	return func() error { return client.Finish(s.t.Context(), change) }
}

func (s *site) complete(options Options) {
	finish := s.commit(options)
	s.roll()
	require.NoError(s.t, finish())
}
