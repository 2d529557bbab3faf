//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/image"
	"github.com/snug-dev/snug/test/tools"
)

var chart = tools.Repo("deploy/helm/snug")

// attach returns a site with a namespace for snug, and no release yet.
func attach(t *testing.T) *site {
	kubeconfig, registry := os.Getenv("SNUG_E2E_KUBECONFIG"), os.Getenv("SNUG_E2E_REGISTRY")
	require.True(t, kubeconfig != "" && registry != "", `run "make e2e", or set SNUG_E2E_KUBECONFIG and SNUG_E2E_REGISTRY`)
	s := &site{Cluster: cluster.Attach(t, kubeconfig), registry: registry}

	nodes, err := s.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: "kubernetes.io/os=linux"})
	require.NoError(t, err)
	for _, node := range nodes.Items {
		if info := node.Status.NodeInfo; len(node.Spec.Taints) == 0 {
			s.nodes = append(s.nodes, node.Name)
			t.Logf("node %s: Linux %s, kubelet %s, %s", node.Name, info.KernelVersion, info.KubeletVersion, info.ContainerRuntimeVersion)
		}
	}
	require.NotEmpty(t, s.nodes, "no Linux node is free of taints")
	load, err := image.Load(nodes.Items[0].Status.NodeInfo.Architecture)
	require.NoError(t, err)
	s.loadImage = registry + "/snug-load:" + s.push(t, "snug-load", load)

	s.namespace = s.newNamespace(t)
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.Kubectl(context.Background(), "", "-n", s.namespace, "logs", "-l", "app.kubernetes.io/name=snug", "--prefix", "--tail=150")
			t.Log(logs)
		}
		s.helm(t, "uninstall", "snug", "--ignore-not-found")
	})
	s.kubectl(t, "label", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=privileged")
	return s
}

// push returns the image's tag. That is its digest, so a node that is reused pulls just what has changed.
func (s *site) push(t *testing.T, repository string, built v1.Image) string {
	digest, err := built.Digest()
	require.NoError(t, err)
	require.NoError(t, image.Push(t.Context(), s.registry+"/"+repository+":"+digest.Hex, built))
	return digest.Hex
}

// imageFlag pushes an image of snug, and returns the flag that makes Helm use it.
func (s *site) imageFlag(t *testing.T, snug v1.Image) string {
	return "--set-string=image.repository=" + s.registry + "/snug,image.tag=" + s.push(t, "snug", snug)
}

func todaysImage(t *testing.T) v1.Image {
	snug, err := tarball.ImageFromPath(tools.Repo("dist/snug-image.tar"), nil)
	require.NoError(t, err)
	return snug
}

// install returns once every node reports.
func (s *site) install(t *testing.T, chart string, snug v1.Image, flags ...string) {
	s.helm(t, append([]string{"install", "snug", chart, "--values", "values.yaml", s.imageFlag(t, snug)}, flags...)...)
	s.awaitRollout(t)
	s.awaitReports(t, func(nodeStatus) bool { return true })
	t.Log(s.snug(t, "status"))
}

func (s *site) uninstall(t *testing.T) {
	s.helm(t, "uninstall", "snug")
	await(t, "snug's pods are gone", func(ctx context.Context) error {
		left, err := s.pods(ctx, s.namespace, "")
		if len(left) > 0 {
			return fmt.Errorf("%s is left", left[0].Name)
		}
		return err
	})
	assert.NotContains(t, s.kubectl(t, "get", "mutatingwebhookconfigurations,clusterroles,clusterrolebindings,priorityclasses", "-o=name"), s.namespace)
	assert.Empty(t, s.kubectl(t, "-n", s.namespace, "get", "deployments,daemonsets,services,poddisruptionbudgets,roles,secrets", "-o=name"))
}
