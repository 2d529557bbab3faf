// Package chart tests what the Helm chart renders, and what a real API server makes of it.
package chart

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var (
	chart = tools.Repo("deploy/helm/snug")
	helms = []string{"helm3", "helm"}
)

func helm(t *testing.T, version string, args ...string) (string, error) {
	return tools.Output(exec.CommandContext(t.Context(), tools.Need(t, version), args...))
}

func render(t *testing.T, args ...string) string {
	t.Helper()
	manifest, err := helm(t, "helm", append([]string{"template", "snug", chart, "--namespace=sizing"}, args...)...)
	require.NoError(t, err)
	return manifest
}

// all decodes the objects of one kind, and refuses a field that the kind does not have.
func all[T any](t *testing.T, manifest, kind string) []T {
	t.Helper()
	var objects []T
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var meta metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(document), &meta))
		if meta.Kind == kind {
			var object T
			require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
			objects = append(objects, object)
		}
	}
	return objects
}

func agentPod(t *testing.T, manifest string) corev1.PodTemplateSpec {
	return all[appsv1.DaemonSet](t, manifest, "DaemonSet")[0].Spec.Template
}

func aggregatorPod(t *testing.T, manifest string) corev1.PodTemplateSpec {
	return all[appsv1.Deployment](t, manifest, "Deployment")[0].Spec.Template
}

// variants are the defaults and each example, as Helm's arguments.
func variants(t *testing.T) map[string][]string {
	files, err := filepath.Glob(tools.Repo("deploy/examples/values-*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	result := map[string][]string{"defaults": nil, "webhook": {"--set=webhook.enabled=true,networkPolicy.enabled=true"}}
	for _, file := range files {
		result[filepath.Base(file)] = []string{"--values", file}
	}
	return result
}

func TestOutputIsTheSameEachTimeAndInBothHelms(t *testing.T) {
	for name, args := range variants(t) {
		t.Run(name, func(t *testing.T) {
			first := render(t, args...)
			assert.Equal(t, first, render(t, args...))

			old, err := helm(t, "helm3", append([]string{"template", "snug", chart, "--namespace=sizing"}, args...)...)
			require.NoError(t, err)
			// Each Helm has its own order of kinds.
			documents := func(manifest string) []string {
				return strings.Split(strings.Join(strings.Fields(manifest), " ")+" ", "--- # Source:")
			}
			assert.ElementsMatch(t, documents(first), documents(old))
		})
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for set, want := range map[string]string{
		"persistance.enabled=false":         "persistance",
		"agent.epbf=false":                  "epbf",
		"agent.resources.limit.memory=1Gi":  "limit",
		"agent.resources.limits.memroy=1Gi": "memroy",
		"config.warmup=1h":                  "warmup",
		"resize.enabled=yes":                "enabled",
		"image.pullPolicy=Sometimes":        "pullPolicy",
		"customControllers[0].apiGroup=a.io,customControllers[0].resource=*":  "resource",
		"customControllers[0].apiGroup=apps,customControllers[0].resource=ab": "apiGroup",
		"aggregator.replicas=2":                                      "needs an outside NATS",
		"nats.streamReplicas=3":                                      "are for an outside NATS",
		"nats.url=nats://n,nats.secret.caKey=ca":                     "need nats.secret.name",
		"nats.url=nats://n,nats.secret.name=s":                       "needs at least one of",
		"nats.url=nats://n,nats.secret.name=s,nats.secret.certKey=c": "go together",
		"nats.url=nats://user:password@n":                            "put the URL in a Secret",
		"persistence.size=4096Mi":                                    "must be more than aggregator.maxDisk",
		"config.mode=auto":                                           "needs resize.enabled=true",
	} {
		for _, version := range helms {
			// Only Helm's own words count, since the error also quotes the command.
			output, err := exec.Command(tools.Need(t, version), "template", "snug", chart, "--set", set).CombinedOutput()
			assert.Error(t, err, "%s --set %s", version, set)
			assert.Contains(t, string(output), want, "%s --set %s", version, set)
		}
	}
}

func TestRolesHaveNoWildcardAndNoSecrets(t *testing.T) {
	for name, args := range variants(t) {
		manifest := render(t, args...)
		roles := slices.Concat(all[rbacv1.ClusterRole](t, manifest, "ClusterRole"), all[rbacv1.ClusterRole](t, manifest, "Role"))
		require.NotEmpty(t, roles)
		for _, role := range roles {
			for _, rule := range role.Rules {
				assert.NotContains(t, rule.String(), "*", name)
				assert.NotContains(t, rule.Resources, "secrets", name)
			}
		}
	}
}

func TestAgentRunsOnEveryLinuxNodeWithTwoCapabilities(t *testing.T) {
	pod := agentPod(t, render(t, "--set=agent.nodeSelector.pool=a")).Spec
	assert.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, pod.Tolerations)
	assert.Equal(t, map[string]string{"kubernetes.io/os": "linux", "pool": "a"}, pod.NodeSelector)
	assert.False(t, pod.HostPID || pod.HostNetwork || pod.HostIPC)
	assert.Equal(t, &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"BPF", "PERFMON"}},
	}, pod.Containers[0].SecurityContext)
	for _, mount := range pod.Containers[0].VolumeMounts {
		assert.True(t, mount.ReadOnly, mount.Name)
	}

	pod = agentPod(t, render(t, "--set=agent.jvm.enabled=true")).Spec
	assert.False(t, pod.HostPID)
	assert.Equal(t, []corev1.Capability{"BPF", "PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH"}, pod.Containers[0].SecurityContext.Capabilities.Add)
	assert.Contains(t, pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "proc", MountPath: "/host/proc", ReadOnly: true})

	pod = agentPod(t, render(t, "--set=agent.ebpf=false")).Spec
	assert.Empty(t, pod.Containers[0].SecurityContext.Capabilities.Add)
	assert.True(t, *pod.SecurityContext.RunAsNonRoot)
	assert.Contains(t, pod.Containers[0].Args, "--ebpf=false")
}

func TestOldClustersGetNoFieldThatTheyLack(t *testing.T) {
	assert.Contains(t, render(t, "--kube-version=1.31.2-eks-7f9249a"), "recursiveReadOnly")
	assert.NotContains(t, render(t, "--kube-version=1.27.3-gke.100"), "recursiveReadOnly")
}

func TestValuesStayAsTheyWereWritten(t *testing.T) {
	manifest := render(t, `--set-json=config={"mem-max":2000000000,"cpu-risk":0.05,"ignore":false,"period":"1h\nkind: x"}`,
		"--set-json=image.tag=20240101", "--set-string=extraLabels.cost-centre=007", "--set=agent.podLabels.app\\.kubernetes\\.io/name=other")
	want := map[string]string{"mem-max": "2000000000", "cpu-risk": "0.05", "ignore": "false", "period": "1h\nkind: x"}
	assert.True(t, slices.ContainsFunc(all[corev1.ConfigMap](t, manifest, "ConfigMap"), func(c corev1.ConfigMap) bool {
		return c.Name == "recommendation-config" && assert.Equal(t, want, c.Data)
	}))
	pod := agentPod(t, manifest)
	assert.Equal(t, "snug:20240101", pod.Spec.Containers[0].Image)
	assert.Equal(t, "007", pod.Labels["cost-centre"])
	assert.Equal(t, "snug", pod.Labels["app.kubernetes.io/name"], "a label of the selector cannot be replaced")
}

func TestStorage(t *testing.T) {
	manifest := render(t, "--set=persistence.enabled=false")
	assert.Empty(t, all[corev1.PersistentVolumeClaim](t, manifest, "PersistentVolumeClaim"))
	assert.NotNil(t, aggregatorPod(t, manifest).Spec.Volumes[0].EmptyDir)

	manifest = render(t, "--set=persistence.existingClaim=mine")
	assert.Empty(t, all[corev1.PersistentVolumeClaim](t, manifest, "PersistentVolumeClaim"))
	assert.Equal(t, "mine", aggregatorPod(t, manifest).Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
}

func TestOutsideNATSReplacesTheEmbeddedOneOnBothSides(t *testing.T) {
	manifest := render(t, "--set=nats.secret.name=all,nats.secret.agentName=few,nats.secret.urlKey=url,nats.secret.caKey=ca.pem")
	for secret, pod := range map[string]corev1.PodSpec{"few": agentPod(t, manifest).Spec, "all": aggregatorPod(t, manifest).Spec} {
		container := pod.Containers[0]
		assert.Contains(t, container.Args, "--nats-ca=/etc/snug/nats/ca.pem")
		assert.Equal(t, "SNUG_NATS_URL", container.Env[1].Name)
		assert.Equal(t, secret, container.Env[1].ValueFrom.SecretKeyRef.Name)
		assert.Equal(t, secret, pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == "nats" })].Secret.SecretName)
	}
	for _, gone := range []string{"--nats-url", "snug-ca", "tokenreviews", "PersistentVolumeClaim", "kind: Service\n"} {
		assert.NotContains(t, manifest, gone)
	}
}

func TestBesideCraneNothingOfCranesIsTouched(t *testing.T) {
	manifest := render(t, "--values", tools.Repo("deploy/examples/values-beside-crane.yaml"))
	assert.NotContains(t, manifest, "analysis.crane.io")
	assert.NotContains(t, manifest, "recommendation-config")
	assert.Subset(t, aggregatorPod(t, manifest).Spec.Containers[0].Args, []string{"--crane-annotation=false", "--crane-objects=false"})
}
