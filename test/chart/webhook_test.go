package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/snug-dev/snug/test/cluster"
)

func TestTheWebhookIsOffByDefaultAndCannotBlockAPod(t *testing.T) {
	assert.NotContains(t, render(t), "webhook")

	manifest := render(t, "--set=webhook.enabled=true")
	hook := all[registrationv1.MutatingWebhookConfiguration](t, manifest, "MutatingWebhookConfiguration")[0].Webhooks[0]
	assert.Equal(t, registrationv1.Ignore, *hook.FailurePolicy)
	assert.EqualValues(t, 2, *hook.TimeoutSeconds)
	require.Len(t, hook.Rules, 1)
	assert.Equal(t, []registrationv1.OperationType{registrationv1.Create}, hook.Rules[0].Operations)

	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		require.NoError(t, err)
		return parsed.Matches(set)
	}
	assert.True(t, selects(hook.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": "shop"}) && selects(hook.ObjectSelector, nil))
	assert.False(t, selects(hook.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": "kube-system"}))
	assert.False(t, selects(hook.ObjectSelector, agentPod(t, manifest).Labels))
	for _, deployment := range all[appsv1.Deployment](t, manifest, "Deployment") {
		assert.False(t, selects(hook.ObjectSelector, deployment.Spec.Template.Labels), deployment.Name)
	}
}

func TestAnUpgradeKeepsWhatOthersAddToTheWebhookAndAnUninstallRemovesIt(t *testing.T) {
	for _, version := range helms {
		c := cluster.Shared(t)
		namespace, run := release(t, version)
		client, name := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations(), "snug-webhook-"+namespace
		run("install", "snug", chart, "--set=webhook.enabled=true")
		configuration, err := client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		configuration.Webhooks[0].ClientConfig.CABundle = []byte("published")
		_, err = client.Update(t.Context(), configuration, metav1.UpdateOptions{FieldManager: "snug"})
		require.NoError(t, err)

		configuration, err = client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		selector := configuration.Webhooks[0].NamespaceSelector
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: "control-plane", Operator: "NotIn", Values: []string{"true"}})
		_, err = client.Update(t.Context(), configuration, metav1.UpdateOptions{FieldManager: "admissionsenforcer"})
		require.NoError(t, err)

		run("upgrade", "snug", chart, "--reuse-values", "--set=extraLabels.team=a")
		configuration, err = client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, "published", string(configuration.Webhooks[0].ClientConfig.CABundle), version)
		assert.Equal(t, selector, configuration.Webhooks[0].NamespaceSelector, version)

		run("uninstall", "snug")
		left, err := c.Kubectl(t.Context(), "", "get", "mutatingwebhookconfigurations,clusterroles,clusterrolebindings,priorityclasses", "-o=name")
		require.NoError(t, err)
		assert.NotContains(t, left, namespace, version)
	}
}
