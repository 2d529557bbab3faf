package outbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
)

// The codec keeps channels for good, so they must be made outside any test's simulated clock.
func TestMain(m *testing.M) {
	data, err := report.Encode(&report.Report{})
	if err := errors.Join(err, report.Decode(data, &report.Report{})); err != nil {
		panic(err)
	}
	m.Run()
}

// flaky stands in for NATS under a simulated clock. While away it stores what it gets and loses
// the acknowledgement, which is the worst that an outage can do.
type flaky struct {
	t        *testing.T
	mu       sync.Mutex
	away     func(Message) bool
	byID     map[string][]byte
	reports  []*report.Report
	urgent   []*report.Urgent
	finished chan struct{}
}

func start(t *testing.T) (*Outbox, *flaky) {
	nats := &flaky{t: t, away: never, byID: map[string][]byte{}, finished: make(chan struct{})}
	box := New("node", func() *report.Node { return &report.Node{} }, nats)
	go func() { box.Run(t.Context()); close(nats.finished) }()
	return box, nats
}

func never(Message) bool  { return false }
func always(Message) bool { return true }

func (f *flaky) setAway(away func(Message) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.away = away
}

func (f *flaky) Publish(_ context.Context, m Message) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch stored, repeat := f.byID[m.ID]; {
	case repeat:
		assert.True(f.t, string(stored) == string(m.Data), "a report changed after it was sent")
	case m.ID != "":
		f.byID[m.ID], f.reports = m.Data, append(f.reports, new(report.Report))
		assert.NoError(f.t, report.Decode(m.Data, f.reports[len(f.reports)-1]))
	case !f.away(m):
		f.urgent = append(f.urgent, new(report.Urgent))
		assert.NoError(f.t, report.Decode(m.Data, f.urgent[len(f.urgent)-1]))
	}
	if f.away(m) {
		return errors.New("no answer")
	}
	return nil
}

func (f *flaky) drain(box *Outbox) {
	f.setAway(never)
	box.Finish()
	<-f.finished
}

// minute is the report of a minute that starts now. Pods are numbered from first.
func minute(random *rand.Rand, first, pods int) *report.Report {
	r := &report.Report{StartUnixMillis: time.Now().UnixMilli(), EndUnixMillis: time.Now().Add(time.Minute).UnixMilli()}
	for pod := range pods {
		var samples histogram.Histogram
		for range 20 {
			samples.Add(100+random.Int64N(900), 3)
		}
		r.Pods = append(r.Pods, &report.PodUsage{
			Pod: &report.Pod{Namespace: "shop", Name: fmt.Sprint("checkout-7c9d8f6b5-", first+pod)},
			Containers: []*report.Usage{{
				Container: &report.Container{Name: "app"}, SampledMillis: 60_000, CpuMicros: random.Uint64N(60_000_000),
				CpuHistogram: samples.Encode(nil), MemoryHistogram: samples.Encode(nil), WorkingSetPeakBytes: random.Int64N(1 << 30),
			}},
		})
	}
	return r
}

type totals struct {
	millis, cpuMicros uint64
	peak              int64
	cpu               histogram.Histogram
}

// byHour adds a report to totals that are kept for each hour and pod.
func byHour(t *testing.T, sums map[string]*totals, r *report.Report) {
	for _, pod := range r.Pods {
		key := fmt.Sprint(r.StartUnixMillis/time.Hour.Milliseconds(), " ", pod.Pod.Name)
		if sums[key] == nil {
			sums[key] = &totals{}
		}
		for _, u := range pod.Containers {
			var cpu histogram.Histogram
			require.NoError(t, cpu.Decode(u.CpuHistogram))
			sum := sums[key]
			sum.cpu.Merge(&cpu)
			sum.millis, sum.cpuMicros, sum.peak = sum.millis+u.SampledMillis, sum.cpuMicros+u.CpuMicros, max(sum.peak, u.WorkingSetPeakBytes)
		}
	}
}

func TestSixHoursOfOutageLoseNothingInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box, nats := start(t)
		nats.setAway(always)
		random, sent, largest := rand.New(rand.NewPCG(1, 2)), map[string]*totals{}, 0
		for i := range 6 * 60 {
			r := minute(random, i, 250) // and one pod is replaced each minute
			byHour(t, sent, r)
			box.Report(r)
			largest = max(largest, box.Stats().ReportBytes)
			time.Sleep(time.Minute)
		}
		assert.Less(t, largest, maxBacklogBytes/2)
		assert.Equal(t, maxUnmerged+1, box.Stats().Reports)

		nats.drain(box)
		received := map[string]*totals{}
		for i, r := range nats.reports {
			require.EqualValues(t, i+1, r.Sequence)
			byHour(t, received, r)
		}
		assert.True(t, assert.ObjectsAreEqual(sent, received), "the totals differ")
		assert.Equal(t, Stats{}, box.Stats())
	})
}

func TestPastItsBoundTheOutboxDropsTheOldestAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box, nats := start(t)
		nats.setAway(always)
		random := rand.New(rand.NewPCG(1, 2))
		const windows = 40
		var last int64
		for i := range windows {
			r := minute(random, i*2000, 2000) // no pod is in two, so merging saves nothing
			last = r.StartUnixMillis
			box.Report(r)
			require.LessOrEqual(t, box.Stats().ReportBytes, maxBacklogBytes)
			time.Sleep(time.Minute)
		}
		nats.drain(box)
		newest := nats.reports[len(nats.reports)-1]
		assert.Equal(t, last, newest.StartUnixMillis)
		assert.Positive(t, newest.Node.DroppedWindows)
		assert.EqualValues(t, windows, len(nats.reports)+int(newest.Node.DroppedWindows))
	})
}

func TestReportTooLargeForAMessageIsSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box, nats := start(t)
		box.Report(minute(rand.New(rand.NewPCG(1, 2)), 0, 9000))
		nats.drain(box)
		received := map[string]*totals{}
		for _, r := range nats.reports {
			byHour(t, received, r)
		}
		assert.Greater(t, len(nats.reports), 1)
		assert.Equal(t, 9000, len(received))
	})
}

func kill() *report.Urgent { return &report.Urgent{News: &report.Urgent_Kill{Kill: &report.Kill{}}} }

func TestKillDoesNotWaitBehindReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box, nats := start(t)
		nats.setAway(func(m Message) bool { return m.Subject == report.UsageSubject("node") })
		box.Report(&report.Report{})
		box.Urgent(kill())
		synctest.Wait()
		assert.Len(t, nats.urgent, 1)
		assert.Equal(t, Stats{Reports: 1}, box.Stats())
	})
}

func TestOtherUrgentMessagesNeitherPushOutAKillNorGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box, nats := start(t)
		nats.setAway(always)
		other := &report.Urgent{News: &report.Urgent_Start{Start: &report.Start{}}}
		box.Urgent(other)
		synctest.Wait()
		for i := range 2 * maxOtherUrgent {
			if box.Urgent(other); i == 10 {
				box.Urgent(kill())
			}
		}
		nats.drain(box)
		require.Len(t, nats.urgent, maxOtherUrgent+2)
		assert.NotNil(t, nats.urgent[1].GetKill(), "right after the message that was in flight")
		assert.EqualValues(t, maxOtherUrgent, box.Stats().DroppedUrgent)
	})
}
