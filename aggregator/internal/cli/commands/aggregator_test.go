package commands

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

func TestTheCommandsShowAndApplyWhatARealAggregatorAdvises(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	size := func(cpu unit.Millicores, mi unit.Bytes) unit.Resources {
		return unit.Resources{CPU: cpu, Memory: mi * unit.Mi}
	}
	f := fleet.New(1, []string{"host", "node-b"}, []fleet.Workload{
		{Kind: "Deployment", Namespace: s.namespace, Name: "web", Replicas: 4, Containers: []fleet.Container{
			{Name: "app", Requests: size(2000, 2048), Limits: size(8000, 4096), Usage: size(200, 400), Daily: 0.5, Noise: 0.3},
		}},
		{Kind: "StatefulSet", Namespace: s.namespace, Name: "db", Replicas: 1, Containers: []fleet.Container{
			{Name: "db", Requests: size(500, 512), Limits: size(0, 1024), Usage: size(300, 800), Daily: 0.2, Noise: 0.2},
		}},
	})
	require.NoError(t, f.Create(ctx, s.Client))

	natsAddress, apiAddress, probes := cluster.FreeAddress(), cluster.FreeAddress(), cluster.FreeAddress()
	aggregator := cluster.Run(t, cluster.Command(t, "snug-aggregator", "--kubeconfig", s.Kubeconfig, "--namespace", s.namespace, "--data-dir", t.TempDir(),
		"--nats-listen", natsAddress, "--api-listen", apiAddress, "--listen", probes, "--crane-objects=false", "--set", "period=1s"))
	require.NoError(t, aggregator.AwaitHTTP(ctx, "http://"+probes+"/readyz"))
	s.aggregatorPods(map[string]string{"snug": apiAddress})
	assert.Regexp(t, `host +starting +never`, s.ok("status"))

	conn, err := nats.Connect(natsAddress)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	now := time.Now()
	hour := now.Truncate(time.Hour)
	require.NoError(t, f.Feed(ctx, js, hour.Add(-3*24*time.Hour), hour, time.Hour))
	for _, node := range f.Nodes {
		for _, pod := range node.Pods {
			if pod.Workload.Name == "db" {
				require.NoError(t, node.Send(ctx, js, pod.Kill(0, now.Add(-9*time.Hour))))
			}
		}
	}
	require.NoError(t, fleet.Publish(ctx, js, report.UsageSubject("node-b"), nil))

	var table string
	require.NoError(t, aggregator.Await(ctx, func(context.Context) error {
		table = s.snug("get").out
		if strings.Contains(table, "provisional") || !strings.Contains(table, "OOM killed") || !strings.Contains(table, "needs less") {
			return fmt.Errorf("the advice is not final:\n%s", table)
		}
		if !strings.Contains(s.snug("status").out, "malformed") {
			return errors.New("the last message is not read yet")
		}
		return nil
	}))
	assert.Regexp(t, `statefulset/db .*512Mi → 1229Mi .*OOM killed 9h ago`, table)

	web, db, status := s.ok("explain", "deploy/web"), s.ok("explain", "sts/db"), s.ok("status")
	t.Logf("\n%s\n%s\n%s\n%s", table, web, db, status)
	assert.Regexp(t, `(?s)Container app: 3d of history.*CPU +request 2 → .*█.*└ median \d+m.*Memory +request 2Gi → .*█.*over 3d`, web)
	assert.Regexp(t, `(?s)OOM floor of 1229Mi.*kills +x\n.*OOM kills\n.*9h ago +OOM killed +limit 1Gi`, db)
	assert.NotEmpty(t, decode[struct{ History []struct{ Hours []any } }](t, s.ok("explain", "sts/db", "-o", "json")).History[0].Hours)
	assert.Regexp(t, `(?s)of 2 reporting.*node-b .* ago +v2 +fentry.*Fault: malformed.*Find what else publishes`, status)
	assert.Equal(t, 1, s.snug("status", "--check").code)

	assert.Contains(t, s.ok("apply", "--all", "--yes"), "deployment/web patched")
	assert.Equal(t, "1229Mi", s.kubectl("get", "sts/db", "-o", "jsonpath={.spec.template.spec.containers[0].resources.requests.memory}"))
}
