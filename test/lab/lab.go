//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/image"
	"github.com/snug-dev/snug/test/tools"
)

// The lab has a network namespace to itself, so these addresses clash with nothing and lead nowhere else.
const (
	hostAddress     = "10.213.0.1"
	registryAddress = hostAddress + ":5000"
	volumes         = 32
	bootPatience    = 20 * time.Minute
)

// boot starts the cluster in the present network namespace, and returns when every node is ready. Its children end
// with this process.
func boot(ctx context.Context, c *cluster.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, bootPatience)
	defer cancel()
	disk, err := rootDisk()
	if err != nil {
		return err
	}
	guests := make([]*cluster.Process, len(nodes))
	for i, n := range nodes {
		if guests[i], err = n.boot(c, disk, i); err != nil {
			return err
		}
	}
	_, controllersErr := c.StartControllerManager()
	_, schedulerErr := c.StartScheduler()
	if err := errors.Join(controllersErr, schedulerErr, serveImages(ctx), serveDNS(c), addVolumes(ctx, c)); err != nil {
		return err
	}
	for i, n := range nodes {
		if err := guests[i].Await(ctx, func(ctx context.Context) error { return ready(ctx, c, n.Name) }); err != nil {
			return err
		}
		log.Printf("node %s is ready: Linux %s, cgroup v2 %t, QEMU is process %d", n.Name, n.kernel, n.cgroupV2, guests[i].PID())
	}
	return nil
}

func ready(ctx context.Context, c *cluster.Cluster, name string) error {
	n, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	if !slices.ContainsFunc(n.Status.Conditions, isReady) || len(n.Spec.Taints) > 0 {
		return fmt.Errorf("node %s is not ready", name)
	}
	return nil
}

func createNetwork() error {
	err := ip("link set lo up", "link add lab type bridge", "address add "+hostAddress+"/24 dev lab", "link set lab up")
	if err != nil {
		return err
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o644)
}

func ip(commands ...string) error {
	batch := exec.Command("ip", "-batch", "-")
	batch.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := tools.Output(batch)
	return err
}

// serveImages starts a registry that holds the image for pods' sandboxes.
func serveImages(ctx context.Context) error {
	listener, err := net.Listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	go func() { log.Fatal(http.Serve(listener, registry.New(registry.Logger(log.New(io.Discard, "", 0))))) }()
	pause, err := image.Load("amd64")
	if err != nil {
		return err
	}
	return image.Push(ctx, registryAddress+"/pause", pause)
}

func serveDNS(c *cluster.Cluster) error {
	coredns, err := tools.Path("coredns")
	if err != nil {
		return err
	}
	corefile := filepath.Join(c.Dir, "Corefile")
	config := fmt.Sprintf(". {\nbind %s\nkubernetes cluster.local {\nkubeconfig %s snug\n}\n}\n", hostAddress, c.Kubeconfig)
	if err := os.WriteFile(corefile, []byte(config), 0o644); err != nil {
		return err
	}
	_, err = cluster.StartProcess(exec.Command(coredns, "-conf", corefile), filepath.Join(c.Dir, "coredns.log"))
	return err
}

// addVolumes stands in for a provisioner: a default StorageClass, and folders of one node for claims to bind to.
func addVolumes(ctx context.Context, c *cluster.Cluster) error {
	manifest := `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
`
	for i := 1; i <= volumes; i++ {
		manifest += fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-%[1]d}
spec:
  storageClassName: local
  capacity: {storage: 20Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/volumes/%[1]d}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]
`, i, nodes[len(nodes)-1].Name)
	}
	return c.Apply(ctx, manifest)
}
