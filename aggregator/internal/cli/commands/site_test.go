package commands

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
)

const rolloutCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestMain(m *testing.M) {
	cluster.Main(m, func(c *cluster.Cluster, ctx context.Context) error {
		if err := c.Apply(ctx, rolloutCRD); err != nil {
			return err
		}
		_, err := c.Kubectl(ctx, "", "wait", "--for=condition=Established", "--timeout=3m", "crd/rollouts.example.com")
		return err
	}, (*cluster.Cluster).InstallCRDs)
}

// site is one test's namespace in the shared control plane, and a user at a terminal.
type site struct {
	*cluster.Cluster
	t                     *testing.T
	namespace, kubeconfig string
	input                 io.Reader
}

func newSite(t *testing.T) *site {
	c := cluster.Shared(t)
	return &site{Cluster: c, t: t, namespace: c.Namespace(t), kubeconfig: c.Kubeconfig, input: strings.NewReader("")}
}

type result struct {
	code     int
	out, err string
}

func (s *site) snug(args ...string) result {
	var out bytes.Buffer
	r := s.run(s.t.Context(), &out, args...)
	r.out = out.String()
	return r
}

func (s *site) run(ctx context.Context, out io.Writer, args ...string) result {
	var errOut bytes.Buffer
	args = append([]string{"snug", args[0], "--kubeconfig", s.kubeconfig, "--cache-dir", s.Dir + "/cache", "-n", s.namespace}, args[1:]...)
	code := Run(ctx, "test", args, genericiooptions.IOStreams{In: s.input, Out: out, ErrOut: &errOut})
	return result{code: code, err: errOut.String()}
}

// ok runs a command that must succeed, and returns its output.
func (s *site) ok(args ...string) string {
	s.t.Helper()
	r := s.snug(args...)
	require.Zero(s.t, r.code, r.err)
	return r.out
}

// fails runs a command that must fail with the given words.
func (s *site) fails(words string, args ...string) {
	s.t.Helper()
	r := s.snug(args...)
	assert.Equal(s.t, 1, r.code, r.out)
	assert.Contains(s.t, r.err, words)
}

func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.Kubectl(s.t.Context(), "", append([]string{"-n", s.namespace}, args...)...)
	require.NoError(s.t, err)
	return out
}

func (s *site) parse(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(s.t, yaml.Unmarshal([]byte(manifest), object))
	return object
}

// create makes an object, and removes it after the test if it is a node.
func (s *site) create(manifest string) *unstructured.Unstructured {
	s.t.Helper()
	object := s.parse(manifest)
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	namespace := s.namespace
	if object.GetKind() == "Node" {
		namespace = ""
		s.t.Cleanup(func() {
			assert.NoError(s.t, s.Client.CoreV1().Nodes().Delete(context.Background(), object.GetName(), metav1.DeleteOptions{}))
		})
	}
	created, err := s.Dynamic.Resource(resource).Namespace(namespace).Create(s.t.Context(), object, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return created
}

// user logs in from now on with only these rights in the namespace.
func (s *site) user(rules string) {
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: user}, rules: ` + rules + `}`)
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: user}, roleRef: {kind: Role, name: user}, subjects: [{kind: ServiceAccount, name: user}]}`)
	var err error
	s.kubeconfig, err = s.KubeconfigFor(s.t.Context(), s.namespace, "user")
	require.NoError(s.t, err)
	require.NoError(s.t, cluster.Await(s.t.Context(), func(ctx context.Context) error {
		_, err := s.Kubectl(ctx, "", "--kubeconfig", s.kubeconfig, "-n", s.namespace, "get", "deployments")
		return err
	}))
}

const (
	roomy   = "resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}"
	asItWas = "app 1/2 1Gi/2Gi"
	resized = "app 250m/500m 300Mi/600Mi"
)

// fixture is a workload in YAML pieces. The zero value is the Deployment web: two roomy pods that need less.
type fixture struct {
	kind, name, metadata, spec, pod string
	// advice is snug's list of containers, or "none". annotations come beside it.
	advice, annotations string
	provisional         bool
}

func (f fixture) manifest() string {
	kind, name := cmp.Or(f.kind, "Deployment"), cmp.Or(f.name, "web")
	pod := cmp.Or(f.pod, "containers: [{name: app, image: app, "+roomy+"}]")
	if f.advice != "none" {
		advice := cmp.Or(f.advice, "[{name: app, requests: {cpu: 250m, memory: 300Mi}}]")
		value, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{version: 1, provisional: %t, containers: %s}", f.provisional, advice))
		if err != nil {
			panic(err)
		}
		f.annotations += fmt.Sprintf(" %s: %q", annotation.Key, value)
	}
	apiVersion := "apps/v1"
	spec := fmt.Sprintf("%s selector: {matchLabels: {app: %q}}, template: {metadata: {labels: {app: %[2]q}}, spec: {%s}}", cmp.Or(f.spec, "replicas: 2,"), name, pod)
	switch kind {
	case "DaemonSet":
		spec = strings.TrimPrefix(spec, "replicas: 2,")
	case "CronJob":
		apiVersion, spec = "batch/v1", fmt.Sprintf("schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s}}}}", pod)
	case "Rollout":
		apiVersion = "example.com/v1"
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s name: %q, annotations: {%s}}, spec: {%s}}", apiVersion, kind, f.metadata, name, f.annotations, spec)
}

func (s *site) workload(f fixture) *unstructured.Unstructured {
	s.t.Helper()
	return s.create(f.manifest())
}

func (s *site) reread(object *unstructured.Unstructured) *unstructured.Unstructured {
	s.t.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	current, err := s.Dynamic.Resource(resource).Namespace(s.namespace).Get(s.t.Context(), object.GetName(), metav1.GetOptions{})
	require.NoError(s.t, err)
	return current
}

func (s *site) podSpec(object *unstructured.Unstructured) *corev1.PodSpec {
	s.t.Helper()
	spec, _, err := workload.PodSpec(s.reread(object))
	require.NoError(s.t, err)
	return spec
}

// sizes writes each container of the stored template as "name CPU-request/limit memory-request/limit".
func (s *site) sizes(object *unstructured.Unstructured) string {
	s.t.Helper()
	return s.sizesIn(s.reread(object))
}

func (s *site) sizesIn(object *unstructured.Unstructured) string {
	w, err := workload.FromObject(object)
	require.NoError(s.t, err)
	var sizes []string
	for _, c := range w.Containers {
		sizes = append(sizes, fmt.Sprintf("%s %v/%v %v/%v", c.Name, c.Requests.CPU, c.Limits.CPU, c.Requests.Memory, c.Limits.Memory))
	}
	return strings.Join(sizes, ", ")
}

func (s *site) untouched(object *unstructured.Unstructured) {
	s.t.Helper()
	current := s.reread(object)
	assert.Equal(s.t, object.Object["spec"], current.Object["spec"])
	assert.NotContains(s.t, current.GetAnnotations(), "snug.dev/previous")
}

func (s *site) admits(object *unstructured.Unstructured) {
	s.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: *s.podSpec(object)}
	_, err := s.Client.CoreV1().Pods(s.namespace).Create(s.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	assert.NoError(s.t, err)
}

func ownedBy(owner *unstructured.Unstructured) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}],", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}
