package histories

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
	"github.com/snug-dev/snug/aggregator/internal/server/stages/update"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/fleet"
)

// daysInMemory looks at the series as it is between uses.
func daysInMemory(h *Histories, ref workload.Ref) int {
	return len(h.entries[ref].Series["c0"].Summary(false).Outline)
}

func daysOf(h *Histories, ref workload.Ref) (days int) {
	h.View(ref, func(r Record) { days = len(r.Series["c0"].Summary(false).Outline) })
	return days
}

func TestASeriesIsTheSameAsOneThatStaysInMemory(t *testing.T) {
	pod := fleet.Generate(1, fleet.Size{Nodes: 1, Workloads: 1, Pods: 1}).Nodes[0].Pods[0]
	refs, containers := []workload.Ref{{Name: "a"}, {Name: "b"}}, []string{"app", "proxy"}
	for seed := range uint64(30) {
		h, random, now := newHistories(10), rand.New(rand.NewPCG(seed, 1)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		plain := map[string]*history.Series{}
		for step := range uint64(300) {
			now = now.Add(time.Duration(random.IntN(180)) * time.Minute)
			ref, container := refs[random.IntN(2)], containers[random.IntN(2)]
			at, repository := now.Add(-time.Duration(random.IntN(2)*random.IntN(100))*time.Hour), 1+random.Uint32N(2)
			usage := pod.Usage(0, at, at.Add(time.Minute))
			usage.Container.Name, usage.Container.ImageRepositoryHash, usage.Startup = container, repository, random.IntN(5) == 0

			twin, choice := plain[ref.Name+container], random.IntN(20)
			if twin == nil {
				twin, choice = &history.Series{}, -1
				plain[ref.Name+container] = twin
			}
			edit := func(change func(*history.Series)) {
				change(twin)
				h.Edit(ref, func(r *Record) bool { change(r.Series[container]); return true })
			}
			switch choice {
			case 0:
				edit(func(s *history.Series) { s.SetTemplate(now, repository, workload.Requirements{}, false) })
			case 1:
				edit(func(s *history.Series) { s.Expire(now, history.Retention{Usage: 6 * 24 * time.Hour}) })
			case 2:
				edit(func(s *history.Series) {
					var hours []history.ImportedUsage
					for back := range int64(100) {
						hours = append(hours, history.ImportedUsage{Hour: now.Unix()/3600 - back, Usage: usage})
					}
					s.SetImport(history.NewImport(hours, nil))
				})
			case 3, 4, 5:
				h.View(ref, func(r Record) {
					require.True(t, proto.Equal(twin.Stored(""), r.Series[container].Stored("")), "seed %d, step %d", seed, step)
				})
			default:
				twin.Of(usage.GetContainer()).Add(at, at.Add(time.Minute), usage)
				h.AddReport(&update.Report{Position: store.Position{Sequence: 1 + step}, Start: at, End: at.Add(time.Minute),
					Pods: []update.Pod{{Workload: ref, Usage: &report.PodUsage{Containers: []*report.Usage{usage}}}}})
			}
		}
	}
}

func TestMemoryKeepsOnlyTheLatestDayAndHour(t *testing.T) {
	h := newHistories(10)
	ref := live(h, "web", 2, 14)
	value := encoded(t, h)
	assert.Equal(t, 2, daysInMemory(h, ref), "after a checkpoint")
	assert.Equal(t, 14, daysOf(h, ref))

	h = newHistories(10)
	require.NoError(t, h.Restore(historyKey(ref), value))
	assert.Equal(t, 2, daysInMemory(h, ref), "after a start")
	assert.Equal(t, 14, daysOf(h, ref))
}

func TestDaysStayInMemoryWhileThereIsNoFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	t.Setenv("TMPDIR", dir)
	h := newHistories(10)
	web, db := live(h, "web", 1, 14), live(h, "db", 1, 9)
	assert.Equal(t, []int{14, 9, 14}, []int{daysOf(h, web), daysOf(h, db), daysInMemory(h, web)})
	require.Len(t, h.problems.All(), 1)
	assert.Contains(t, h.problems.All()[0].Example, dir)

	require.NoError(t, os.Mkdir(dir, 0o700))
	h.closed.failed = time.Now().Add(-writePause)
	assert.Equal(t, []int{14, 2, 14}, []int{daysOf(h, web), daysInMemory(h, web), daysOf(h, web)})
}
