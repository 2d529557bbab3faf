package fleet

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

// What Install names.
const (
	Namespace    = "snug"
	AgentAccount = "agent"
	CAConfigMap  = "snug-ca"
)

const installed = `
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: snug, name: agent}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: snug, name: snug-ca}}
---
apiVersion: analysis.crane.io/v1alpha1
kind: Analytics
metadata: {namespace: snug, name: default}
spec:
  type: Resource
  completionStrategy: {completionStrategyType: Periodical, periodSeconds: 43200}
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: apps/v1, kind: StatefulSet}]
`

// Install makes what the chart's defaults make, as far as the aggregator reads it. It returns the flags that have the
// aggregator use it: TLS, logins and Crane's objects.
func Install(ctx context.Context, c *cluster.Cluster) (flags []string, err error) {
	if err := c.InstallCRDs(ctx); err != nil {
		return nil, err
	}
	if err := c.CreateNamespace(ctx, Namespace); err != nil {
		return nil, err
	}
	return []string{"--kubeconfig", c.Kubeconfig, "--namespace", Namespace, "--agent-service-account", AgentAccount}, c.Apply(ctx, installed)
}

// AgentToken puts an agent's pod on a node, and returns the token that it would log in with.
func AgentToken(ctx context.Context, c *cluster.Cluster, node string) (string, error) {
	core := c.Client.CoreV1()
	pod, err := core.Pods(Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "agent-", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "agent", Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: node, ServiceAccountName: AgentAccount, Containers: []corev1.Container{{Name: "agent", Image: "snug"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	response, err := core.ServiceAccounts(Namespace).CreateToken(ctx, AgentAccount, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{"snug"}, ExpirationSeconds: new(int64(24 * 3600)),
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return response.Status.Token, nil
}
