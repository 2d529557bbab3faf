package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

const (
	namespace = "demo"
	// The defaults are a minute and a day.
	window, warmUp = 2 * time.Second, 25 * time.Second
)

// site is all that the demo runs.
type site struct {
	cluster         *cluster.Cluster
	node            *node.Node
	processes       []*cluster.Process
	natsURL, apiURL string
}

func (s *site) start(ctx context.Context) (err error) {
	step("Building snug")
	for _, program := range []string{"snug-aggregator", "snug-agent"} {
		if _, err := cluster.Program(program); err != nil {
			return err
		}
	}

	step("Starting etcd and kube-apiserver (the first run fetches them)")
	if s.cluster, err = cluster.Start(ctx, cluster.Options{}); err != nil {
		return err
	}
	if err := s.cluster.CreateNamespace(ctx, namespace); err != nil {
		return err
	}

	step("Starting a node. There is no kubelet: the demo stands in for it, and runs each pod as real processes in real cgroups")
	if s.node, err = node.Start(ctx, s.cluster, node.Options{Name: "demo-node", RestartDelay: time.Hour}); err != nil {
		return err
	}

	step("Starting snug-aggregator --set warm-up=%s --set period=%s, and snug-agent --window=%s", warmUp, warmUp, window)
	nats, api := cluster.FreeAddress(), cluster.FreeAddress()
	s.natsURL, s.apiURL = "nats://"+nats, "http://"+api
	if err := s.serve(ctx, "snug-aggregator", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", filepath.Join(s.cluster.Dir, "snug"),
		"--nats-listen", nats, "--api-listen", api, "--set", "warm-up="+warmUp.String(), "--set", "period="+warmUp.String()); err != nil {
		return err
	}
	return s.serve(ctx, "snug-agent", append(s.node.AgentArgs(s.natsURL), "--window", window.String())...)
}

// serve starts a program and waits until it is ready.
func (s *site) serve(ctx context.Context, program string, args ...string) error {
	path, err := cluster.Program(program)
	if err != nil {
		return err
	}
	probe := cluster.FreeAddress()
	process, err := s.launch(exec.Command(path, append(args, "--listen", probe)...))
	if err != nil {
		return err
	}
	return process.AwaitHTTP(ctx, "http://"+probe+"/readyz")
}

func (s *site) launch(cmd *exec.Cmd) (*cluster.Process, error) {
	process, err := cluster.StartProcess(cmd, filepath.Join(s.cluster.Dir, filepath.Base(cmd.Path)+".log"))
	if err == nil {
		s.processes = append(s.processes, process)
	}
	return process, err
}

// keep adds the dashboard and waits for Ctrl-C.
func (s *site) keep(ctx context.Context) error {
	step("Starting snug ui")
	snug, err := cluster.Program("snug")
	if err != nil {
		return err
	}
	cmd := exec.Command(snug, "ui", "--kubeconfig", s.cluster.Kubeconfig, "--aggregator-url", s.apiURL)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	ui, err := s.launch(cmd)
	if err != nil {
		return err
	}
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("snug ui printed no address: %w\n%s", err, ui.Log())
	}
	fmt.Printf("\nDashboard:  %s", address)
	fmt.Printf("Kubeconfig: %s\n\n", s.cluster.Kubeconfig)
	fmt.Printf("  export KUBECONFIG=%s\n", s.cluster.Kubeconfig)
	fmt.Printf("  %s get -n %s\n", snug, namespace)
	fmt.Printf("  %s explain -n %s deploy/oversized --aggregator-url %s\n\n", snug, namespace, s.apiURL)
	step("Still running. Press Ctrl-C to stop")
	<-ctx.Done()
	return nil
}

// logs returns what snug's programs have printed, to explain a failure.
func (s *site) logs() (err error) {
	for _, process := range s.processes {
		err = errors.Join(err, errors.New(process.Log()))
	}
	return err
}

func (s *site) stop() (err error) {
	for _, process := range slices.Backward(s.processes) {
		process.Kill()
	}
	if s.node != nil {
		err = s.node.Stop()
	}
	if s.cluster != nil {
		s.cluster.Stop()
	}
	return err
}
