package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nats-io/nats.go"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
)

// A workload is one Deployment of the demo, and what its advice must show.
type workload struct {
	name, story string
	container   node.Container
	expectation string
	meets       func(advice *annotation.Container, current node.Container) bool
}

const killed = "killed"

var workloads = []workload{
	{
		name: "oversized", story: "asks for 2 cores and 1Gi with a limit of 2Gi, uses 200m and 150Mi",
		container: node.Container{
			Requests: unit.Resources{CPU: 2 * unit.Core, Memory: unit.Gi}, Limits: unit.Resources{Memory: 2 * unit.Gi},
			Load: []string{"cpu=200m", "hold=150Mi"},
		},
		expectation: "less of both, and the same limit",
		meets: func(advice *annotation.Container, current node.Container) bool {
			return advice.Requests.CPU < current.Requests.CPU && advice.Requests.Memory < current.Requests.Memory && advice.Limits == current.Limits
		},
	},
	{
		name: "equal", story: "has 2Gi as both request and limit, uses 100Mi",
		container: node.Container{
			Requests: unit.Resources{CPU: 100, Memory: 2 * unit.Gi}, Limits: unit.Resources{Memory: 2 * unit.Gi},
			Load: []string{"cpu=20m", "hold=100Mi"},
		},
		expectation: "three times its peak as both",
		meets: func(advice *annotation.Container, _ node.Container) bool {
			return advice.Requests.Memory == advice.Limits.Memory && advice.Limits.Memory >= 300*unit.Mi && advice.Limits.Memory < 400*unit.Mi
		},
	},
	{
		name: "busy", story: "asks for 100m and 128Mi, uses 500m and 300Mi",
		container:   node.Container{Requests: unit.Resources{CPU: 100, Memory: 128 * unit.Mi}, Load: []string{"cpu=500m", "hold=300Mi"}},
		expectation: "more of both",
		meets: func(advice *annotation.Container, current node.Container) bool {
			return advice.Requests.CPU > current.Requests.CPU && advice.Requests.Memory >= 300*unit.Mi
		},
	},
	{
		name: killed, story: "is limited to 256Mi, and will want 400Mi",
		container: node.Container{
			Requests: unit.Resources{CPU: 100, Memory: 128 * unit.Mi}, Limits: unit.Resources{Memory: 256 * unit.Mi},
			Load: []string{"cpu=50m", "hold=100Mi", "await", "hold=300Mi"},
		},
		expectation: "more memory than the limit that it was killed at",
		meets: func(advice *annotation.Container, current node.Container) bool {
			return advice.LastOOM != nil && advice.Requests.Memory > current.Limits.Memory
		},
	},
}

// advised is a Deployment's advice as a watch delivered it.
type advised struct {
	annotations map[string]string
	container   *annotation.Container
	at          time.Time
}

func (s *site) show(ctx context.Context) error {
	pods := map[string]*node.Pod{}
	for _, w := range workloads {
		step("Deployment %s %s", w.name, w.story)
		made, err := s.node.Deploy(ctx, node.Workload{Namespace: namespace, Name: w.name, Containers: []node.Container{w.container}})
		if err != nil {
			return err
		}
		pods[w.name] = made[0]
	}
	// Any version will do. The latest needs an etcd newer than 3.4.
	changes, err := s.cluster.Client.AppsV1().Deployments(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer changes.Stop()
	advice := map[string]advised{}
	await := func(what string, done func() bool) error {
		for !done() {
			event := <-changes.ResultChan()
			deployment, ok := event.Object.(*appsv1.Deployment)
			if !ok {
				return fmt.Errorf("waiting for %s: %w", what, cmp.Or(context.Cause(ctx), apierrors.FromObject(event.Object)))
			}
			if parsed, err := annotation.Parse(deployment.Annotations[annotation.Key]); err == nil && !parsed.Provisional {
				advice[deployment.Name] = advised{deployment.Annotations, parsed.Container("app"), time.Now()}
			}
		}
		return nil
	}

	step("Sampling each container once a second, through the %s of warm-up", warmUp)
	if err := await("advice", func() bool { return len(advice) == len(workloads) }); err != nil {
		return err
	}

	step("All have advice. Now %s goes over its limit", killed)
	kill, err := s.provokeKill(ctx, pods[killed], func() error {
		return await("the OOM bump", func() bool { return advice[killed].container.LastOOM != nil })
	})
	if err != nil {
		return err
	}
	return summarize(advice, kill)
}

// provokeKill returns the agent's record of the kill, which has the kernel's timestamp.
func (s *site) provokeKill(ctx context.Context, pod *node.Pod, awaitBump func() error) (*report.Kill, error) {
	conn, err := nats.Connect(s.natsURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	urgent, err := conn.SubscribeSync(report.UrgentSubject(s.node.Name))
	if err := errors.Join(err, conn.Flush()); err != nil {
		return nil, err
	}
	load, err := pod.Load(ctx, "app")
	if err != nil {
		return nil, err
	}
	load.GoOn()
	if err := awaitBump(); err != nil {
		return nil, err
	}
	for {
		message, err := urgent.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		var news report.Urgent
		if err := report.Decode(message.Data, &news); err != nil || news.GetKill() != nil {
			return news.GetKill(), err
		}
	}
}

var sources = map[report.Source]string{
	report.Source_SOURCE_FENTRY:     "eBPF (fentry)",
	report.Source_SOURCE_KPROBE:     "eBPF (kprobe)",
	report.Source_SOURCE_TRACEPOINT: "eBPF (tracepoint)",
	report.Source_SOURCE_COUNTER:    "the cgroup's counter, without eBPF, so timed from when it was read",
	report.Source_SOURCE_POD_STATUS: "the pod's status, without eBPF, so timed from the whole second before",
}

func summarize(advice map[string]advised, kill *report.Kill) (err error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nDEPLOYMENT\tCPU REQUEST\tMEMORY REQUEST\tMEMORY LIMIT")
	for _, w := range workloads {
		current, advised := w.container, advice[w.name].container
		limit := "none"
		if current.Limits.Memory > 0 {
			limit = current.Limits.Memory.String()
		}
		if advised.Limits.Memory != current.Limits.Memory {
			limit += " → " + advised.Limits.Memory.String()
		}
		fmt.Fprintf(table, "%s\t%s → %s\t%s → %s\t%s\n", w.name,
			current.Requests.CPU, advised.Requests.CPU, current.Requests.Memory, advised.Requests.Memory, limit)
		if !w.meets(advised, current) || advice[w.name].annotations[annotation.CraneKey] == "" {
			err = errors.Join(err, fmt.Errorf("%s should have been advised %s, in both annotations", w.name, w.expectation))
		}
	}
	table.Flush()

	fmt.Printf("\nThe annotations of deployment/%s, as read back from the API server:\n", killed)
	for _, key := range []string{annotation.CraneKey, annotation.Key} {
		fmt.Printf("\n  %s: |\n", key)
		for line := range strings.SplitSeq(strings.TrimSpace(advice[killed].annotations[key]), "\n") {
			fmt.Println("   ", line)
		}
	}
	delay := advice[killed].at.Sub(time.Unix(0, kill.GetUnixNanos()))
	fmt.Printf("\nFrom the kernel's kill to the annotation: %d ms. The kill was seen through %s.\n\n", delay.Milliseconds(), sources[kill.GetSource()])
	return err
}
