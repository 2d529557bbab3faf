package cluster

import (
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestControlPlaneChecksWhatARealOneDoesAndSurvivesARestart(t *testing.T) {
	ctx := t.Context()
	c := New(t)
	namespace := c.Namespace(t)

	token, err := c.Token(ctx, namespace, "agent", "snug")
	require.NoError(t, err)
	review, err := c.Client.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{"snug"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Equal(t, "system:serviceaccount:"+namespace+":agent", review.Status.User.Username)

	kubeconfig, err := c.KubeconfigFor(ctx, namespace, "agent")
	require.NoError(t, err)
	_, err = c.Kubectl(ctx, "", "--kubeconfig", kubeconfig, "get", "pods")
	require.ErrorContains(t, err, "forbidden")

	_, err = c.Kubectl(ctx, "", "-n", namespace, "run", "web", "--image=web")
	require.NoError(t, err)

	c.StopAPIServer()
	_, err = c.Client.CoreV1().Pods(namespace).Get(ctx, "web", metav1.GetOptions{})
	require.Error(t, err)
	require.NoError(t, c.StartAPIServer(ctx))
	_, err = c.Client.CoreV1().Pods(namespace).Get(ctx, "web", metav1.GetOptions{})
	require.NoError(t, err)
}

func TestWaitingForAProcessThatEndsShowsItsLog(t *testing.T) {
	p := Run(t, exec.Command("sh", "-c", "echo no such flag; exit 2"))
	err := p.AwaitHTTP(context.Background(), "http://"+FreeAddress())
	require.ErrorContains(t, err, "exit status 2")
	require.ErrorContains(t, err, "no such flag")
}
