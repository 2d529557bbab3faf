package chart

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

// release returns a function that runs Helm against a namespace of its own.
func release(t *testing.T, version string) (namespace string, run func(args ...string)) {
	c := cluster.Shared(t)
	namespace = c.Namespace(t)
	return namespace, func(args ...string) {
		t.Helper()
		_, err := helm(t, version, append(args, "--kubeconfig", c.Kubeconfig, "--namespace", namespace)...)
		require.NoError(t, err)
	}
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	for _, version := range helms {
		t.Run(version, func(t *testing.T) {
			c, ctx := cluster.Shared(t), t.Context()
			namespace, run := release(t, version)
			kubectl := func(args ...string) string {
				output, err := c.Kubectl(ctx, "", append(args, "--namespace", namespace)...)
				require.NoError(t, err)
				return output
			}

			run("install", "snug", chart)
			assert.Equal(t, "43200", kubectl("get", "analytics/housekeeper-default", "-o=jsonpath={.spec.completionStrategy.periodSeconds}"))
			kubectl("apply", "--validate=strict", "-f", tools.Repo("deploy/examples/analytics.yaml"))

			kubectl("patch", "configmap/snug-ca", `--patch={"data":{"ca.crt":"published"}}`)
			run("upgrade", "snug", chart, "--set=config.warm-up=1h,networkPolicy.enabled=true")
			assert.Equal(t, "published", kubectl("get", "configmap/snug-ca", `-o=jsonpath={.data.ca\.crt}`), "an upgrade keeps the CA")
			for _, args := range variants(t) {
				run(append([]string{"upgrade", "snug", chart, "--set=podMonitor.enabled=false"}, args...)...)
				run("upgrade", "snug", chart, "--reset-values")
			}

			claim := kubectl("get", "pvc/snug-data", "-o=jsonpath={.metadata.uid}")
			run("uninstall", "snug")
			assert.Empty(t, kubectl("get", "deployments,daemonsets,services", "-o=name"))
			assert.NotContains(t, kubectl("get", "clusterroles,clusterrolebindings", "-o=name"), namespace)
			run("install", "snug", chart)
			assert.Equal(t, claim, kubectl("get", "pvc/snug-data", "-o=jsonpath={.metadata.uid}"), "the claim outlives an uninstall")
		})
	}
}

func TestWhatEachProgramMayDo(t *testing.T) {
	c := cluster.Shared(t)
	namespace, run := release(t, "helm")
	// The right is "VERB GROUP/RESOURCE[/SUBRESOURCE] [NAME]". Grants take a moment to reach the authorizer.
	expect := func(program string, allowed bool, rights ...string) {
		t.Helper()
		for _, right := range rights {
			words := append(strings.Fields(right), "")
			path := append(strings.Split(words[1], "/"), "")
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + namespace + ":" + program,
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: words[0], Group: path[0], Resource: path[1], Subresource: path[2], Name: words[2],
				},
			}}
			require.NoError(t, cluster.Await(t.Context(), func(ctx context.Context) error {
				answer, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
				if err == nil && answer.Status.Allowed != allowed {
					return fmt.Errorf("%s may %s: %t", program, right, !allowed)
				}
				return err
			}))
		}
	}

	run("install", "snug", chart, "--set=customControllers[0].apiGroup=argoproj.io,customControllers[0].resource=rollouts")
	expect("snug-aggregator", true, "patch apps/deployments/status", "watch argoproj.io/rollouts", "update /configmaps snug-ca")
	expect("snug-agent", true, "watch /pods", "get /configmaps snug-ca")
	expect("snug-agent", false, "update /configmaps snug-ca", "patch apps/deployments/status", "create /events")
	for _, program := range []string{"snug-agent", "snug-aggregator"} {
		expect(program, false, "get /secrets", "list /secrets", "get /configmaps other", "update /configmaps recommendation-config",
			"patch /pods/resize", "create /pods/eviction", "create /pods/exec", "get /nodes/proxy")
		for _, kind := range []string{"/pods", "/nodes", "apps/deployments", "apps/statefulsets", "apps/daemonsets", "apps/replicasets", "batch/cronjobs", "batch/jobs", "argoproj.io/rollouts"} {
			expect(program, false, "create "+kind, "patch "+kind, "update "+kind, "delete "+kind)
		}
	}

	run("upgrade", "snug", chart, "--set=resize.enabled=true,webhook.enabled=true")
	const configurations = "admissionregistration.k8s.io/mutatingwebhookconfigurations"
	expect("snug-webhook", true, "update "+configurations+" snug-webhook-"+namespace, "watch /resourcequotas")
	expect("snug-webhook", false, "update "+configurations+" other", "create "+configurations, "get /secrets", "patch /pods/resize", "patch apps/deployments/status")
	expect("snug-aggregator", true, "patch /pods/resize")
}

func TestAggregatorAndWebhookPassTheRestrictedPodSecurityStandard(t *testing.T) {
	c := cluster.Shared(t)
	namespace := c.Namespace(t)
	_, err := c.Kubectl(t.Context(), "", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	require.NoError(t, err)
	admit := func(ctx context.Context, template corev1.PodTemplateSpec) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}, Spec: template.Spec}
		_, err := c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}

	// The agent's refusal shows that the label is in force.
	manifest := render(t, "--set=webhook.enabled=true,agent.createPriorityClass=false")
	require.NoError(t, cluster.Await(t.Context(), func(ctx context.Context) error {
		if err := admit(ctx, agentPod(t, manifest)); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			return fmt.Errorf("the agent's pod is not refused: %v", err)
		}
		return nil
	}))
	deployments := all[appsv1.Deployment](t, manifest, "Deployment")
	require.Len(t, deployments, 2)
	for _, deployment := range deployments {
		assert.NoError(t, admit(t.Context(), deployment.Spec.Template))
		assert.True(t, *deployment.Spec.Template.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
	}
}
