//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// A kill at 64Mi calls for a request of 100Mi more, and a limit that keeps the ratio.
const (
	tight       = "{requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 64Mi}}"
	tightLimit  = 64 * unit.Mi
	bumpRequest = 164 * unit.Mi
	bumpLimit   = 328 * unit.Mi
)

func (w *workload) requireBump(t *testing.T) {
	t.Helper()
	advice, crane := w.awaitAdvice(t, "a bump", bumped)
	require.Equal(t, annotation.CauseLimit, advice.LastOOM.Cause)
	require.Equal(t, tightLimit, advice.LastOOM.Limit)
	require.Equal(t, bumpRequest, advice.Requests.Memory)
	require.Equal(t, bumpLimit, advice.Limits.Memory)
	require.Equal(t, bumpRequest, crane.Memory)
}

// requireOneKill lets a whole window pass, in which the slower sources would tell of the same kill again.
func (w *workload) requireOneKill(t *testing.T) {
	t.Helper()
	w.requireBump(t)
	require.Len(t, w.awaitHistory(t, time.Now().Add(20*time.Second)).Kills, 1)
	w.requireBump(t)
	w.requireTemplateUntouched(t)
}

func (s *site) killAtLimit(t *testing.T, node string) {
	w := s.start(t, workload{node: node, resources: tight, args: "once=/state/ran hold=100Mi"})
	w.awaitPod(t, "a restart", restarted(1))
	w.requireOneKill(t)
	assert.NotEmpty(t, w.events(t))
}

func (s *site) killOfChild(t *testing.T, node string) {
	// A busy node can take minutes to notice a container that died while it was still being started.
	w := s.start(t, workload{node: node, resources: tight, args: "once=/state/ran wait=10s child=100Mi"})
	w.requireOneKill(t)

	// Under cgroup v2 the kubelet has the kernel kill the whole container, unless it sets singleProcessOOMKill.
	if reports := s.awaitReports(t, func(nodeStatus) bool { return true }); isV2(reports[node]) {
		return
	}
	_, log := w.awaitSteady(t, 0)
	assert.Contains(t, log, "child: signal: killed")
}

var killCounter = regexp.MustCompile(`(?m)^snug_agent_oom_kills_total\{.*source="([\w-]+)".*\} [1-9]`)

// killSources returns, by node, the sources through which its agent has seen kills.
func (s *site) killSources(t *testing.T) map[string][]string {
	sources := map[string][]string{}
	await(t, "the agents' metrics", func(ctx context.Context) error {
		clear(sources)
		agents, err := s.pods(ctx, s.namespace, "app.kubernetes.io/component=agent")
		for _, agent := range agents {
			metrics, err := s.Client.CoreV1().Pods(s.namespace).ProxyGet("http", agent.Name, "9090", "metrics", nil).DoRaw(ctx)
			if err != nil {
				return err
			}
			for _, match := range killCounter.FindAllStringSubmatch(string(metrics), -1) {
				sources[agent.Spec.NodeName] = append(sources[agent.Spec.NodeName], match[1])
			}
		}
		return err
	})
	t.Logf("sources of kills: %v", sources)
	return sources
}

var ebpfSources = []string{"fentry", "kprobe", "tracepoint"}

func (s *site) killsCameThroughEBPF(t *testing.T) {
	sources := s.killSources(t)
	for _, node := range s.nodes {
		assert.NotEmpty(t, sources[node], node)
		assert.Subset(t, ebpfSources, sources[node], node)
	}
}

func (s *site) crashLoop(t *testing.T) {
	w := s.start(t, workload{resources: tight, args: "hold=100Mi"})
	w.awaitPod(t, "a crash loop", restarted(2))
	w.requireBump(t)

	t.Log(s.snug(t, "apply", "deploy/"+name, "-n", w.namespace, "--yes"))
	w.awaitPod(t, "a new pod", func(status corev1.ContainerStatus) error {
		if status.RestartCount > 0 {
			return fmt.Errorf("the pod has restarted %d times", status.RestartCount)
		}
		return nil
	})
	pod, _ := w.awaitSteady(t, 0)
	assert.EqualValues(t, bumpLimit, pod.Spec.Containers[0].Resources.Limits.Memory().Value())

	w.awaitHistory(t, time.Now().Add(30*time.Second))
	later, _ := w.awaitSteady(t, 0)
	assert.Equal(t, pod.UID, later.UID, "it stays up")
}
