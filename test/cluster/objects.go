package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/tools"
)

// Kubectl runs kubectl as the administrator, with input on its standard input, and returns what it printed.
func (c *Cluster) Kubectl(ctx context.Context, input string, args ...string) (string, error) {
	path, err := tools.Path("kubectl")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.file("kubectl")}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return tools.Output(cmd)
}

// Apply creates or updates the objects of a YAML manifest.
func (c *Cluster) Apply(ctx context.Context, manifest string) error {
	_, err := c.Kubectl(ctx, manifest, "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-")
	return err
}

// InstallCRDs installs the chart's CRDs and waits until discovery lists them.
func (c *Cluster) InstallCRDs(ctx context.Context) error {
	names, err := c.Kubectl(ctx, "", "apply", "--server-side", "--validate=false", "-o=name", "-f", tools.Repo("deploy/helm/snug/crds"))
	if err != nil {
		return err
	}
	return Await(ctx, func(context.Context) error {
		_, lists, err := c.Client.Discovery().ServerGroupsAndResources()
		if err != nil {
			return err
		}
		served := map[string]bool{}
		for _, list := range lists {
			group, _, _ := strings.Cut(list.GroupVersion, "/")
			for _, resource := range list.APIResources {
				served[resource.Name+"."+group] = true
			}
		}
		for name := range strings.FieldsSeq(names) {
			if _, crd, _ := strings.Cut(name, "/"); !served[crd] {
				return fmt.Errorf("%s is not served", crd)
			}
		}
		return nil
	})
}

// CreateNamespace makes a namespace if it is missing.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Token returns a day's token for a ServiceAccount, which it makes if it is missing.
func (c *Cluster) Token(ctx context.Context, namespace, account string, audiences ...string) (string, error) {
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", err
	}
	spec := authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: new(int64(24 * time.Hour / time.Second))}
	response, err := accounts.CreateToken(ctx, account, &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return response.Status.Token, nil
}

// KubeconfigFor returns a kubeconfig file that logs in as a ServiceAccount, which it makes if it is missing.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, account string) (string, error) {
	token, err := c.Token(ctx, namespace, account)
	if err != nil {
		return "", err
	}
	path := c.file(namespace + "." + account + ".kubeconfig")
	return path, c.WriteKubeconfig(path, token)
}
