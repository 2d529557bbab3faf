package integration

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

func TestBadReportsAreSetAsideAndTheStreamGoesOn(t *testing.T) {
	s := newSite(t)
	pod, now := s.deployment("web"), time.Now()
	good, err := report.Encode(s.reportOf(now, modest, pod))
	require.NoError(t, err)

	for _, subject := range []string{report.UsageSubject(someNode), report.UrgentSubject(someNode)} {
		s.sendRaw(subject, nil)
		s.sendRaw(subject, good[:len(good)-5])
		s.sendRaw(subject, append([]byte{2}, good[1:]...))
		s.sendRaw(subject, bytes.Repeat([]byte{1}, report.MaxSize+1))
	}
	s.send(s.reportOf(now.Add(48*time.Hour), modest, pod))
	s.send(killOf(pod, 256*unit.Mi, now.Add(48*time.Hour)))
	spoilers := []func(*report.Report, *report.Usage){
		func(r *report.Report, _ *report.Usage) { r.Sequence = 0 },
		func(r *report.Report, _ *report.Usage) { r.EndUnixMillis = r.StartUnixMillis - 1 },
		func(r *report.Report, _ *report.Usage) { r.Pods[0].Pod = &report.Pod{Namespace: "../x", Name: "x"} },
		func(_ *report.Report, u *report.Usage) { u.WorkingSetPeakBytes = -1 },
		func(_ *report.Report, u *report.Usage) { u.CpuMicros = math.MaxUint64 },
		func(_ *report.Report, u *report.Usage) { u.CpuHistogram = []byte{0xff} },
		func(_ *report.Report, u *report.Usage) { u.ThrottledPeriods = 1 },
		func(_ *report.Report, u *report.Usage) { u.Container = nil },
	}
	for _, spoil := range spoilers {
		r := s.reportOf(now, modest, pod)
		spoil(r, r.GetPods()[0].GetContainers()[0])
		s.send(r)
	}
	s.send(killOf(pod, -1, now))
	orphan := &report.Pod{Namespace: s.ns, Name: "x", Owner: &report.Owner{ApiVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-2"}}
	mixed := s.reportOf(now, modest, orphan, pod, pod)
	mixed.Pods[1].Containers[0].CpuPeakMillicores = math.MaxInt64
	s.send(mixed)

	for kind, count := range map[string]int{
		"malformed": 4, "unknown-version": 2, "oversized": 2, "future-timestamp": 2, "impossible-value": len(spoilers) + 2, "unknown-owner": 1,
	} {
		s.awaitMetric(`snug_aggregator_problems_total{kind="`+kind+`"}`, float64(count))
		assert.Equal(t, 1, strings.Count(s.aggregator.Log(), "kind="+kind), kind)
	}
	s.eventually(func(c *assert.CollectT) {
		history := s.history(c, "Deployment", "web")
		assert.Equal(c, uint64(60_000), history.SampledMillis, "the one good container counts")
		assert.Empty(c, history.Kills)
	})
}

func TestAWrongSettingStopsTheAggregatorAndIsNamed(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.yaml")
	require.NoError(t, os.WriteFile(broken, []byte("{"), 0o600))
	for flag, named := range map[string]string{
		"--sett=a":                  "--sett",
		"--set=cpu-min":             `--set "cpu-min"`,
		"--set=cpu-min=lots":        "cpu-min",
		"--set=cpu-minn=1":          "cpu-minn",
		"--kubeconfig=/no/such":     "--kubeconfig /no/such",
		"--kubeconfig=" + broken:    "--kubeconfig " + broken,
		"--api-listen=:9091":        "--api-listen",
		"--nats-listen=:4222":       "--nats-listen",
		"--log-level=loud":          "--log-level",
		"--checkpoint-interval=24h": "--checkpoint-interval",
		"--leader-elect":            "--leader-elect",
	} {
		output, err := cluster.Command(t, "snug-aggregator", "--data-dir", t.TempDir(), "--kubeconfig=/no/such", flag).CombinedOutput()
		require.Error(t, err, flag)
		assert.Contains(t, string(output), named)
	}
}
