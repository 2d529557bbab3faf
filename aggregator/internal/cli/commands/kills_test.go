package commands

import (
	"context"
	"encoding/csv"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/fleet"
)

func TestKillsAreFilteredThenCountedThenCut(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	other := s.Namespace(t)
	var all []fleet.Workload
	for name, namespace := range map[string]string{"web": s.namespace, "db": s.namespace, "gone": s.namespace, "loop": other, "busy": other} {
		all = append(all, fleet.Workload{Kind: "StatefulSet", Namespace: namespace, Name: name, Replicas: 1, Containers: []fleet.Container{
			{Name: "app", Requests: unit.Resources{Memory: unit.Gi}, Limits: unit.Resources{Memory: 12345 * unit.Mi}, Usage: unit.Resources{CPU: 5, Memory: unit.Mi}},
		}})
	}
	f := fleet.New(1, []string{"node"}, all)
	require.NoError(t, f.Create(ctx, s.Client))
	broker, read, probes := cluster.FreeAddress(), cluster.FreeAddress(), cluster.FreeAddress()
	aggregator := cluster.Run(t, cluster.Command(t, "snug-aggregator", "--kubeconfig", s.Kubeconfig, "--namespace", s.namespace,
		"--data-dir", t.TempDir(), "--nats-listen", broker, "--api-listen", read, "--listen", probes, "--crane-objects=false"))
	require.NoError(t, aggregator.AwaitHTTP(ctx, "http://"+probes+"/readyz"))
	conn := must(nats.Connect(broker))
	t.Cleanup(conn.Close)
	js, node, now := must(jetstream.New(conn)), f.Nodes[0], time.Now().Truncate(time.Second)

	for _, pod := range node.Pods {
		name := pod.Workload.Name
		last := now.Add(-time.Duration(map[string]int{"web": 8, "db": 50, "gone": 9, "loop": 1, "busy": 2}[name]) * time.Hour)
		for i := range map[string]int{"web": 3, "db": 1, "gone": 1, "loop": 80, "busy": 63}[name] {
			kill := pod.Kill(0, last.Add(-time.Duration(i)*time.Second))
			if name == "web" { // three children of one container, which goes on
				kill.GetKill().ContainerId, kill.GetKill().Ordinal = "one", uint32(3-i)
			}
			require.NoError(t, node.Send(ctx, js, kill))
		}
	}
	kills := func(args ...string) result {
		return s.snug(append([]string{"kills", "--aggregator-url=http://" + read}, args...)...)
	}
	await := func(words string) {
		require.NoError(t, aggregator.Await(ctx, func(context.Context) error {
			if r := kills("-A"); !strings.Contains(r.out, words) {
				return errors.New(r.out + r.err)
			}
			return nil
		}))
	}
	await("At least 133 kills of 5 workloads")
	s.kubectl("delete", "sts/gone")
	await("since deleted")

	assert.Equal(t, result{out: `NAME               KILLS   LAST       CONTAINER   LIMIT     CAUSE
statefulset/web    3       8h ago     app         12345Mi   OOM killed
statefulset/gone   1       9h ago     app         12345Mi   OOM killed; since deleted
statefulset/db     1       2d2h ago   app         12345Mi   OOM killed

5 kills of 3 workloads in the last 7d.
`}, kills(), "over 100 later kills elsewhere hide none")
	assert.Contains(t, kills("--since=1d").out, "4 kills of 2 workloads")
	assert.Equal(t, result{err: "No OOM kills found in " + s.namespace + " namespace in the last 1h.\n"}, kills("--since=1h"))
	assert.Contains(t, kills("--since=30d").err, "kills are kept for 14d")

	r := kills("-A", "--limit=2")
	assert.Regexp(t, `(?s)statefulset/loop +65\+ .*statefulset/busy +63 .*of 5 workloads`, r.out)
	assert.Regexp(t, `(?s)the list is cut: it has the 2 killed last, of 5 workloads.*statefulset/loop in \S+: there may have been more`, r.err)

	r = kills("-A", "-l", "app=db", "--limit=1", "-o=json")
	found := decode[api.Kills](t, r.out)
	assert.Equal(t, []any{"", 1, "db", now.Add(-50 * time.Hour).UTC()}, []any{r.err, found.Workloads, found.Items[0].Name, found.Items[0].Last.Time})
	assert.Contains(t, kills("-l", "app=db", "-o=yaml").out, "atLeast: false")

	rows := must(csv.NewReader(strings.NewReader(kills("-l", "app=web", "--each", "-o=csv").out)).ReadAll())
	require.Len(t, rows, 4)
	assert.Equal(t, []string{s.namespace, "StatefulSet", "web", "1", "false", now.Add(-8 * time.Hour).UTC().Format(time.RFC3339),
		"app", "limit", "12944670720", "12944670720", "false"}, rows[1])

	for flag, says := range map[string]string{"--since=yesterday": "such as 12h or 7d", "--since=-1h": "--since", "--limit=-1": "--limit", "-l=a in": "selector"} {
		r := kills(flag)
		assert.Equal(t, 1, r.code, flag)
		assert.Contains(t, r.err, says)
	}
}
