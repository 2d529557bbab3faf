package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

// prints is the standard output of a command that must succeed, as it is.
func (s *site) prints(t require.TestingT, args ...string) string {
	out, err := tools.Output(cluster.Command(s.t, "snug", append(args, "--kubeconfig", s.Kubeconfig, "--cache-dir", s.Dir+"/cache",
		"--aggregator-url", "http://"+s.read, "-n", s.ns)...))
	require.NoError(t, err)
	return out
}

func (s *site) label(object, label string) {
	s.t.Helper()
	_, err := s.Kubectl(s.t.Context(), "", "label", "-n", s.ns, object, label)
	require.NoError(s.t, err)
}

// replicas are some pods of a workload, at one size.
type replicas struct {
	pod       *report.Pod
	count     int
	cpu       unit.Millicores
	memory    unit.Bytes
	throttled uint64 // in a hundred periods
}

func (s *site) sendHour(start time.Time, all ...replicas) {
	r := s.reportFor(start, time.Hour, modest)
	for _, some := range all {
		for range some.count {
			pod := s.reportFor(start, time.Hour, modest, some.pod).GetPods()[0]
			u := pod.GetContainers()[0]
			u.Container.CpuRequestMillicores, u.Container.MemoryRequestBytes = int64(some.cpu), int64(some.memory)
			u.Periods, u.ThrottledPeriods = 100, some.throttled
			r.Pods = append(r.Pods, pod)
		}
	}
	s.send(r)
}

type savedAmount struct{ CoreHours, GiBHours, Money float64 }

func TestSavingsOfAKnownStory(t *testing.T) {
	const corePrice, gibPrice, hours = 0.04, 0.005, 10 * 24
	s := newSite(t, "--checkpoint-interval=100ms")
	s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: HOME, name: recommendation-config}, data: {cpu-price: '%g', mem-price: '%g', currency: $}}",
		corePrice, gibPrice)
	halved, raised, scaled, deleted := s.deployment("halved"), s.deployment("raised"), s.deployment("scaled"), s.deployment("deleted")
	s.label("deploy/halved", "team=shop")
	s.label("namespace/"+s.ns, "team=platform")
	first := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -11)
	hour := func(n int) time.Time { return first.Add(time.Duration(n) * time.Hour) }

	// On day 3 at noon, halved's four pods follow one an hour. Raised is killed on day 5, and gets more an hour later.
	const halvedAt, killedAt, scaledAt, deletedAt = 2*24 + 12, 4*24 + 6, 5 * 24, 6 * 24
	kill := killOf(raised, 256*unit.Mi, hour(killedAt))
	kill.GetKill().RequestBytes = int64(unit.Gi)
	for n := range hours {
		followed := min(max(n-halvedAt+1, 0), 4)
		now := []replicas{
			{halved, 4 - followed, 2000, 4 * unit.Gi, 0}, {halved, followed, 1000, 2 * unit.Gi, 3},
			{raised, 1, 500, unit.Gi, 0}, {scaled, 2, 1000, unit.Gi, 0}, {deleted, 3, 1000, unit.Gi, 0},
		}
		if n > killedAt {
			now[2].memory = 3 * unit.Gi
		}
		if n >= scaledAt {
			now[3].count = 10
		}
		if n >= deletedAt {
			now[4].count = 0
		}
		s.sendHour(hour(n), now...)
		switch n {
		case killedAt, killedAt + 30:
			s.send(kill)
		case killedAt + 2:
			s.aggregator.Kill()
			s.start()
		case deletedAt:
			s.remove("Deployment", "deleted")
		}
	}

	const halvedPodHours, raisedPodHours = 4*(hours-halvedAt) - (3 + 2 + 1), hours - killedAt - 1
	const coreHours, gibHours = 1 * halvedPodHours, 2*halvedPodHours - 2*raisedPodHours
	check := func(c *assert.CollectT) {
		var found struct {
			Total struct {
				Changes          int
				Saved, Increases savedAmount
			}
		}
		require.NoError(c, json.Unmarshal([]byte(s.prints(c, "savings", "-o", "json")), &found))
		assert.Equal(c, 2, found.Total.Changes)
		assert.InDelta(c, coreHours, found.Total.Saved.CoreHours, 1e-9)
		assert.InDelta(c, gibHours, found.Total.Saved.GiBHours, 1e-9)
		assert.InDelta(c, coreHours*corePrice+gibHours*gibPrice, found.Total.Saved.Money, 1e-9)
		assert.InDelta(c, -2*raisedPodHours, found.Total.Increases.GiBHours, 1e-9)

		days := strings.Split(s.prints(c, "savings", "--by", "day", "-o", "csv", "--no-headers"), "\n")
		require.Len(c, days, hours/24+1)
		for day, want := range map[int]struct{ pods, cpu, gi int }{
			0: {10, 8000 + 500 + 2000 + 3000, 16 + 1 + 2 + 3},
			3: {10, 4000 + 500 + 2000 + 3000, 8 + 1 + 2 + 3},
			5: {18, 4000 + 500 + 10000 + 3000, 8 + 3 + 10 + 3},
			9: {15, 4000 + 500 + 10000, 8 + 3 + 10},
		} {
			assert.Regexp(c, fmt.Sprintf(`^%s,24,%d,%d,%d,\d+,\d+,%d,%d,0,0,`, hour(24*day).Format(time.DateOnly),
				want.pods, want.cpu, want.gi<<30, want.pods*int(modest.CPU), want.pods*int(modest.Memory)), days[day])
		}
		assert.Regexp(c, `,1,1,,,$`, days[killedAt/24], "one kill and one change")
	}
	s.eventually(check)
	s.eventually(func(c *assert.CollectT) {
		for _, name := range []string{"SNUG_DAYS", "SNUG_SIZES"} {
			stream, err := s.js.Stream(t.Context(), name)
			require.NoError(c, err)
			assert.NotZero(c, stream.CachedInfo().State.Msgs)
		}
	})
	for _, stop := range []func(){func() { s.aggregator.Kill() }, func() { require.NoError(t, s.aggregator.Stop()) }} {
		stop()
		s.start()
		s.eventually(check)
	}

	table := s.prints(t, "savings")
	t.Log("\n" + table + s.prints(t, "savings", "--by", "day") + s.prints(t, "savings", "--by", "label:team", "-o", "markdown"))
	assert.Regexp(t, hour(killedAt+1).Format("2006-01-02 15:04")+` +deployment/raised +app +1 +500m +1Gi → 3Gi +0\.0 +-274\.0 +-\$1\.37 +1 in 4d → 0 in 5d +0%\n`+
		hour(halvedAt).Format("2006-01-02 15:04")+` +deployment/halved +app +[\d. →]+ 2 → 1 +4Gi → 2Gi +714\.0 +1,428\.0 +\$35\.70 +0 +0% → 3%\n`, table)
	assert.Equal(t, "label:team,changes,saved_core_hours,saved_gib_hours,saved_money,currency\nshop,1,714,1428,35.7,$\nplatform,1,0,-274,-1.37,$\n",
		s.prints(t, "savings", "--by", "label:team", "-o", "csv"))
	assert.Contains(t, s.prints(t, "savings", "-o", "markdown"), "| Net | 714.0 | 1,154.0 | \\$34.33 |")
	assert.Regexp(t, `(?s)halved.*largest 1 of 2 changes.*Net +714\.0 +1,154\.0`, s.prints(t, "savings", "--limit", "1", "--sort-by", "saved"))
	assert.Regexp(t, `freed by 1 change(?s).*Net +0\.0 +-274\.0`, s.prints(t, "savings", "--since", hour(3*24).Format(time.DateOnly)))
	assert.Contains(t, s.prints(t, "savings", "deploy/deleted", "deploy/scaled"), "No change of size in the namespace "+s.ns)
	assert.Contains(t, s.prints(t, "savings", "deploy/deleted", "--by", "day", "-o", "csv"), first.Format(time.DateOnly)+",24,3,3000,")
	status, body := fetch(t.Context(), t, s.read+"/v1/savings?since=yesterday")
	assert.Equal(t, http.StatusBadRequest, status, body)

	s.eventually(func(c *assert.CollectT) {
		assert.Contains(c, s.prints(c, "get"), "At $0.04 a core-hour and $0.005 a GiB-hour.", "the advice carries the prices")
	})
	s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: HOME, name: recommendation-config}, data: {cpu-price: '0', mem-price: '0'}}")
	s.eventually(func(c *assert.CollectT) { assert.NotContains(c, s.prints(c, "get")+s.prints(c, "savings"), "$") })
}
