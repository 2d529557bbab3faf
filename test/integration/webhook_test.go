package integration

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

// withWebhook installs the chart's rights and configuration for the test's namespace, and runs a replica.
func (s *site) withWebhook(flags ...string) *cluster.Process {
	s.t.Helper()
	address, health := cluster.FreeAddress(), cluster.FreeAddress()
	rendered, err := exec.CommandContext(s.t.Context(), tools.Need(s.t, "helm"), "template", "snug", tools.Repo("deploy", "helm", "snug"), "--namespace", s.home,
		"--show-only", "templates/webhook-rbac.yaml", "--show-only", "templates/webhook.yaml", "--kube-version", "1.34.0", "--set", "webhook.enabled=true").Output()
	require.NoError(s.t, err)
	manifest := regexp.MustCompile(`service: .*`).ReplaceAllString(string(rendered), "url: https://"+address)
	manifest = strings.Replace(manifest, `"NotIn","values":["kube-system"]`, `"In","values":["`+s.ns+`"]`, 1)
	require.NotContains(s.t, manifest, "kube-system", "it would size other tests' pods")
	// A busy machine must not make the test's pods pass unsized.
	require.NoError(s.t, s.Apply(s.t.Context(), strings.Replace(manifest, "timeoutSeconds: 2", "timeoutSeconds: 30", 1)))
	kubeconfig, err := s.KubeconfigFor(s.t.Context(), s.home, "snug-webhook")
	require.NoError(s.t, err)
	replica := cluster.Run(s.t, cluster.Command(s.t, "snug-aggregator", append([]string{"webhook", "--kubeconfig", kubeconfig, "--namespace", s.home,
		"--webhook-listen", address, "--listen", health, "--crane-objects=false"}, flags...)...))
	s.t.Cleanup(replica.Kill)
	require.NoError(s.t, replica.AwaitHTTP(s.t.Context(), "http://"+health+"/readyz"))
	return replica
}

// admit has the API server admit a pod like one of create's, and keep none.
func (s *site) admit(t require.TestingT, of *report.Pod, edit func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, template, "Always"), pod))
	owner := of.GetOwner()
	pod.GenerateName, pod.OwnerReferences = "new-", []metav1.OwnerReference{{APIVersion: owner.GetApiVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: "x", Controller: new(true)}}
	if edit != nil {
		edit(pod)
	}
	pod, err := s.Client.CoreV1().Pods(s.ns).Create(s.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	return pod
}

func (s *site) admits(want string, of *report.Pod, edit func(*corev1.Pod)) (pod *corev1.Pod) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		pod = s.admit(c, of, edit)
		assert.Equal(c, want, sizesOf(pod))
	})
	return pod
}

func (s *site) publish(kind, name, containers string) {
	advice, err := yaml.YAMLToJSON([]byte("{version: 1, containers: [" + containers + "]}"))
	require.NoError(s.t, err)
	s.annotate(kind, name, annotation.Key, string(advice))
}

const (
	less   = "{name: app, role: app, requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}"
	asLess = "100m 64Mi 128Mi"
	more   = "{name: app, role: app, requests: {cpu: 100m, memory: 300Mi}, limits: {memory: 600Mi}, lastOOM: {cause: limit, floor: 300Mi}}"
)

func TestTheWebhookSizesNewPodsWithNoAggregator(t *testing.T) {
	s := prepareSite(t, cluster.Shared(t), nil)
	replica := s.withWebhook("--set=mode=auto")
	web := s.deployment("web")
	s.publish("Deployment", "web", less)
	sized := s.admits(asLess, web, nil)
	assert.Contains(t, sized.Annotations["snug.dev/original-resources"], `"app":{"limits":{"memory":"256Mi"},"requests":{"cpu":"500m","memory":"128Mi"}`)

	again := s.admit(t, web, func(pod *corev1.Pod) { pod.Annotations, pod.Spec = sized.Annotations, sized.Spec })
	assert.Equal(t, []any{sized.Annotations, sized.Spec}, []any{again.Annotations, again.Spec}, "called twice")
	assert.Equal(t, asLess, sizesOf(s.admit(t, s.create("ReplicaSet", "web-2", "Deployment", "web"), nil)), "a rollout's first pod")
	assert.Equal(t, asCreated, sizesOf(s.admit(t, web, func(pod *corev1.Pod) { pod.Labels["app.kubernetes.io/name"] = "snug" })))
	assert.Equal(t, asCreated, sizesOf(s.admit(t, web, func(pod *corev1.Pod) { pod.OwnerReferences = nil })))
	s.admits("100m 64Mi 256Mi", web, func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{"java", "-XX:MaxRAMPercentage=75"} })

	s.create("CronJob", "nightly")
	s.publish("CronJob", "nightly", less)
	s.admits(asLess, s.create("Job", "nightly-1", "CronJob", "nightly"), nil)

	s.publish("Deployment", "web", strings.Replace(less, "role:", "provisional: true, role:", 1))
	s.admits(asCreated, web, nil)
	s.publish("Deployment", "web", more)
	s.admits("100m 300Mi 600Mi", web, nil)
	s.annotate("Deployment", "web", "policy.snug.dev/mode", "rescue")
	s.admits("500m 300Mi 600Mi", web, nil)
	s.annotate("Deployment", "web", "policy.snug.dev/mode", "advise")
	s.admits(asCreated, web, nil)

	replica.Kill()
	assert.Equal(t, asCreated, sizesOf(s.admit(t, s.create("Job", "nightly-2", "CronJob", "nightly"), nil)), "it fails open")
}

func TestTheWebhookGetsNoPodRefused(t *testing.T) {
	s := prepareSite(t, cluster.Shared(t), nil)
	s.node("a", "")
	s.withWebhook("--set=mode=auto")
	web := s.deployment("web")
	s.publish("Deployment", "web", more)
	// Each obstacle is there before the webhook knows of it, so a refusal is waited out.
	for obstacle, want := range map[string]string{
		"kind: LimitRange, spec: {limits: [{type: Container, min: {cpu: 200m}, max: {memory: 512Mi}}]}": "200m 300Mi 512Mi",
		"kind: LimitRange, spec: {limits: [{type: Pod, max: {memory: 256Mi}}]}":                         "100m 128Mi 256Mi",
		"kind: ResourceQuota, spec: {hard: {limits.memory: 1Gi}}":                                       "100m 128Mi 256Mi",
	} {
		s.admits("100m 300Mi 600Mi", web, nil)
		s.apply("{apiVersion: v1, metadata: {namespace: NS, name: bound}, %s}", obstacle)
		if strings.Contains(obstacle, "Quota") {
			_, err := s.Kubectl(t.Context(), "", "-n", s.ns, "patch", "quota/bound", "--subresource=status", "-p",
				`{"status": {"hard": {"limits.memory": "1Gi"}, "used": {"limits.memory": "512Mi"}}}`)
			require.NoError(t, err)
		}
		s.admits(want, web, nil)
		_, err := s.Kubectl(t.Context(), "", "-n", s.ns, "delete", "limitrange,quota", "--all")
		require.NoError(t, err)
	}
	s.admits("100m 300Mi 600Mi", web, nil)
	s.admits("100m 128Mi 256Mi", web, func(pod *corev1.Pod) {
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: cluster.ResourceList(unit.Resources{Memory: 256 * unit.Mi})}
	})
	s.admits("100m 128Mi 256Mi", web, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "unknown"} })
}

// inject is another webhook, which adds a sidecar. Configurations are called in the order of their names.
func (s *site) inject(name string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(s.t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "istio-proxy", "image": "p", "resources": {"requests": {"cpu": "1"}}}}]`)}
		assert.NoError(s.t, json.NewEncoder(w).Encode(review))
	}))
	s.t.Cleanup(server.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	require.NoError(s.t, s.Apply(s.t.Context(), fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %s-%s},
  webhooks: [{name: inject.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`,
		name, s.ns, server.URL, bundle)))
}

func TestTheWebhookSizesASidecarThatIsInjectedBeforeOrAfterIt(t *testing.T) {
	for _, name := range []string{"a", "z"} {
		s := prepareSite(t, cluster.Shared(t), nil)
		s.withWebhook("--set=mode=auto")
		s.inject(name)
		web := s.deployment("web")
		s.publish("Deployment", "web", less+", {name: istio-proxy, role: app, injected: true, requests: {cpu: 30m}}")
		assert.Regexp(t, `"app":.*"500m".*"istio-proxy":\{"requests":\{"cpu":"1"`, s.admits(asLess+", 30m 0 0", web, nil).Annotations["snug.dev/original-resources"])
	}
}

func TestABoostEndsOnceThePodIsReadyThoughTheAggregatorWasDown(t *testing.T) {
	s := newSite(t, "--resize", "--webhook", "--set=mode=auto")
	s = s.on(s.node("a", ""))
	s.withWebhook("--set=mode=auto", "--resize")
	web := s.deployment("web")
	starting := s.reportOf(time.Now().Add(-31*time.Hour), unit.Resources{CPU: 800, Memory: modest.Memory}, web)
	starting.Pods[0].Containers[0].Startup = true
	s.send(starting)
	s.feed(modest, web)
	a := s.advice("Deployment", "web", settled)
	require.InDelta(t, 900, int(a.StartupCPU), 100)
	require.NoError(t, s.aggregator.Stop())

	size := func(cpu unit.Millicores) string { return fmt.Sprint(cpu, a.Requests.Memory, a.Limits.Memory) }
	s.admits(size(a.StartupCPU), web, nil)
	s.admits(size(a.Requests.CPU), web, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
	})
	slow, quick := s.pod(web, "slow", ""), s.pod(web, "quick", "")
	const ready = `{conditions: [{type: Ready, status: "True"}]}`
	s.setStatus(quick, ready)
	s.start()
	s.reportNow(nil, slow, quick)
	s.drain()
	assert.Equal(t, []string{size(a.StartupCPU), size(a.Requests.CPU)}, []string{sizesOf(s.podObject(t, slow)), sizesOf(s.podObject(t, quick))})
	s.setStatus(slow, ready)
	s.eventually(func(c *assert.CollectT) { assert.Equal(c, size(a.Requests.CPU), sizesOf(s.podObject(c, slow))) })
}

func TestADaemonSetsPodIsSizedForItsOwnPool(t *testing.T) {
	s := prepareSite(t, cluster.Shared(t), nil, "--webhook", "--set=mode=auto")
	small, large := s.node("small", "eks.amazonaws.com/nodegroup: web_1"), s.node("large", "node.kubernetes.io/instance-type: m5.24xlarge")
	unseen := s.node("unseen", "eks.amazonaws.com/nodegroup: new")
	s.start()
	s.withWebhook("--set=mode=auto")
	logs := s.create("DaemonSet", "logs")
	s.on(small).feed(modest, logs)
	s.on(large).feed(unit.Resources{CPU: 1000, Memory: 400 * unit.Mi}, logs)
	var advice annotation.Recommendation
	s.eventually(func(c *assert.CollectT) {
		advice, _ = annotation.Parse(s.get(c, "DaemonSet", "logs").GetAnnotations()[annotation.Key])
		require.Len(c, advice.Pools, 2)
	})
	assert.Equal(t, []string{"m5.24xlarge", "web-1"}, []string{advice.Pools[0].Name, advice.Pools[1].Name})
	assert.Greater(t, advice.Pools[0].Containers[0].Requests.CPU, 5*advice.Pools[1].Containers[0].Requests.CPU)
	for node, a := range map[string]annotation.Container{large: advice.Pools[0].Containers[0], small: advice.Pools[1].Containers[0], unseen: advice.Containers[0]} {
		s.admits(fmt.Sprint(a.Requests.CPU.Quantity(), a.Requests.Memory, a.Limits.Memory), logs, func(pod *corev1.Pod) {
			require.NoError(t, yaml.Unmarshal([]byte("nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: "+
				"[{key: metadata.name, operator: In, values: ["+node+"]}]}]}}"), &pod.Spec.Affinity))
		})
	}

	require.NoError(t, s.aggregator.Stop())
	s.start()
	s.on(small).send(killOf(logs, 256*unit.Mi, time.Now()))
	s.eventually(func(c *assert.CollectT) {
		now, _ := annotation.Parse(s.get(c, "DaemonSet", "logs").GetAnnotations()[annotation.Key])
		require.Len(c, now.Pools, 2)
		assert.Equal(c, advice.Pools[0], now.Pools[0], "a kill in one pool leaves the other alone")
		assert.Equal(c, 356*unit.Mi, now.Pools[1].Containers[0].Requests.Memory)
	})
}
