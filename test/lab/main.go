//go:build linux

// Lab boots a real Kubernetes cluster on one Debian machine, with no Docker, KVM or outside registry. The control
// plane runs natively in a network namespace with no route out, and each node is a QEMU guest with systemd,
// containerd and the kubelet. It needs root.
//
//	lab                 boots the cluster and keeps it until interrupted
//	lab COMMAND [ARG]   runs a command in the kept cluster's network, or else in a new one that ends with the command
//
// The command finds the cluster in KUBECONFIG and SNUG_E2E_KUBECONFIG, and a registry in SNUG_E2E_REGISTRY.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/image"
	"github.com/snug-dev/snug/test/tools"
)

var (
	accelerator = flag.String("accel", "tcg,thread=multi", "QEMU's accelerator: kvm is much faster where it works")
	cores       = flag.Int("cores", 1, "cores of each node; emulating a second costs more than it gives on a small machine")
)

// insideEnv marks the copy of this program that runs in the new network namespace.
const insideEnv = "SNUG_LAB_INSIDE"

func main() {
	log.SetPrefix("lab: ")
	log.SetFlags(log.Ltime)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args())
	stop()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // only the bare error is a child's that has had its say
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, command []string) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make a network namespace and a node's disk")
	}
	if os.Getenv(insideEnv) != "" {
		return inside(ctx, command)
	}
	if network, kubeconfig, ok := kept(); ok {
		if len(command) == 0 {
			return errors.New("a lab is already running")
		}
		return attached(ctx, clusterEnv(kubeconfig), append([]string{"nsenter", "--net=" + network}, command...)).Run()
	}
	if err := fetch(); err != nil {
		return err
	}
	self := attached(ctx, []string{insideEnv + "=1"}, append([]string{"/proc/self/exe"}, os.Args[1:]...))
	self.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	if err := self.Run(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// fetch gets all that the lab and its tests need while there is still a network.
func fetch() error {
	if err := installHostPackages(); err != nil {
		return err
	}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm", "coredns"} {
		if _, err := tools.Path(name); err != nil {
			return err
		}
	}
	if _, err := image.Load("amd64"); err != nil {
		return err
	}
	_, err := rootDisk()
	return err
}

func inside(ctx context.Context, command []string) error {
	if err := createNetwork(); err != nil {
		return err
	}
	// No kube-proxy runs beside the API server, so it has to call a webhook's pods and not its Service.
	c, err := cluster.Start(ctx, cluster.Options{Address: hostAddress, RealNodes: true, APIServerFlags: []string{"--enable-aggregator-routing"}})
	if err != nil {
		return err
	}
	defer c.Stop()
	log.Printf("booting; logs are in %s", c.Dir)
	if err := boot(ctx, c); err != nil {
		return err
	}
	if len(command) > 0 {
		return attached(ctx, clusterEnv(c.Kubeconfig), command).Run()
	}
	if err := os.WriteFile(keptFile(), fmt.Appendf(nil, "%d %q", os.Getpid(), c.Kubeconfig), 0o644); err != nil {
		return err
	}
	defer os.Remove(keptFile())
	log.Print("up until interrupted; try: bin/lab kubectl get nodes")
	<-ctx.Done()
	return nil
}

func keptFile() string { return filepath.Join(tools.Dir(), "lab.running") }

// kept finds a lab that was left running.
func kept() (network, kubeconfig string, ok bool) {
	record, _ := os.ReadFile(keptFile())
	var pid int
	if _, err := fmt.Sscanf(string(record), "%d %q", &pid, &kubeconfig); err != nil {
		return "", "", false
	}
	// After kill -9 the record stays, and its process ID may be another program's by now.
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return fmt.Sprintf("/proc/%d/ns/net", pid), kubeconfig, bytes.Contains(environment, []byte(insideEnv+"=1"))
}

func clusterEnv(kubeconfig string) []string {
	kubectl, _ := tools.Path("kubectl")
	helm, _ := tools.Path("helm")
	return []string{
		"KUBECONFIG=" + kubeconfig, "SNUG_E2E_KUBECONFIG=" + kubeconfig, "SNUG_E2E_REGISTRY=" + registryAddress,
		"PATH=" + filepath.Dir(kubectl) + ":" + filepath.Dir(helm) + ":" + os.Getenv("PATH"),
		"NO_PROXY=*", "no_proxy=*", insideEnv + "=",
	}
}

func attached(ctx context.Context, env, command []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}
