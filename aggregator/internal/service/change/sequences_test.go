package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTheScalePointHoldsThroughAnySequence interleaves up to three runs call by call, with faults, rollouts and new advice.
// SNUG_HPA_SEEDS says how many sequences to try.
func TestTheScalePointHoldsThroughAnySequence(t *testing.T) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("SNUG_HPA_SEEDS"), "6"))
	require.NoError(t, err)
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			// In every third, the advice also lowers the scale point.
			q := &sequence{site: newSite(t), Rand: rand.New(rand.NewPCG(uint64(seed), 0)), lowers: seed%3 == 2, confirmed: []int64{500}}
			defer q.crashAll()
			for range 100 {
				q.step()
			}
			q.crashAll()
			q.tidyUp()
		})
	}
}

type sequence struct {
	*site
	*rand.Rand
	lowers bool
	steps  int
	// confirmed are the scale points that a change may have chosen: the last that was settled, and those that advice has asked for.
	confirmed []int64
	runs      []*run
	// late are the writes that are still on their way.
	late []call
	log  []string
}

// A run is one `snug apply`. It makes each call that bears on the scale point only when the sequence lets it.
type run struct {
	name string
	stop context.CancelFunc
	// calls has each that waits, and is closed at the end. fates has what becomes of it.
	calls        chan call
	fates        chan func(call) (*http.Response, error)
	waiting      call
	stalledUntil int
	// wrote says that the API server took its template, and unsure that a write of it may yet arrive.
	wrote, unsure, lostAnswer bool
	committed                 error
	changes                   bool
}

func (q *sequence) step() {
	q.steps++
	free := slices.DeleteFunc(slices.Clone(q.runs), func(r *run) bool { return r.stalledUntil > q.steps })
	switch n := q.IntN(100); {
	case (len(free) == 0 || n < 15) && len(q.runs) < 3:
		q.start()
	case n < 25 || len(free) == 0:
		q.say("the pods roll")
		q.roll()
		q.check()
	case n < 30:
		q.say("a pod starts")
		q.startPod()
		q.check()
	case n < 35 && len(q.late) > 0:
		q.say("a write arrives late: %s", q.late[0].body)
		q.late[0].arrive()
		q.late = q.late[1:]
		q.check()
	case n == 35:
		q.crash(q.runs[q.IntN(len(q.runs))])
	default:
		q.burst(free[q.IntN(len(free))])
	}
}

// burst lets a run make some calls. It may stall just before a write, while the others get far.
func (q *sequence) burst(r *run) {
	for range 2 << q.IntN(4) {
		if q.advance(r); !slices.Contains(q.runs, r) {
			return
		}
		if r.waiting.writesTemplate() && q.IntN(2) == 0 || r.waiting.writesHPA() && q.IntN(3) == 0 {
			r.stalledUntil = q.steps + q.IntN(12)
			return
		}
	}
}

func (q *sequence) say(format string, args ...any) {
	q.log = append(q.log, fmt.Sprintf(format, args...))
}

func (q *sequence) story() string { return strings.Join(q.log, "\n") }

// check is the rule itself.
func (q *sequence) check() {
	points := q.scalePoints()
	for _, point := range points {
		near := func(confirmed int64) bool { return math.Abs(float64(point-confirmed)) <= 0.1*float64(confirmed) }
		if !slices.ContainsFunc(q.confirmed, near) {
			require.Failf(q.t, "the scale point has moved", "%s gives %v, not %v, after:\n%s", q.state(), points, q.confirmed, q.story())
		}
	}
	if len(points) > 1 && !q.lowers && math.Abs(float64(points[0]-q.confirmed[0])) <= 0.02*float64(points[0]) {
		q.confirmed = points[:1] // each change may round it down to a whole percentage
	}
}

func (q *sequence) newAdvice() {
	from := q.scalePoints()[0]
	cpu, to := []int64{556, 625, 1000, 2000}[q.IntN(4)], from
	if q.lowers && q.IntN(2) == 0 && from > 200 {
		cpu, to = 200, 180
		q.confirmed = append(q.confirmed, to)
	} else if from <= 200 {
		cpu = []int64{200, 300, 450}[q.IntN(3)]
	}
	mi := []int64{512, 1024}[q.IntN(2)]
	q.say("the advice is %dm and %dMi, to scale at %dm", cpu, mi, to)
	q.advise(cpu, mi, from, to)
}

func (q *sequence) start() {
	options := []Options{withHPA, withHPA, withHPA, undo, undo, {}, {WithHPA: Value}, {NodeSelector: map[string]string{"pool": strconv.Itoa(q.IntN(9))}}}[q.IntN(8)]
	if q.IntN(4) > 0 {
		q.newAdvice()
	}
	ctx, stop := context.WithCancel(q.t.Context())
	r := &run{name: fmt.Sprintf("run %d", len(q.log)), stop: stop, calls: make(chan call), fates: make(chan func(call) (*http.Response, error))}
	q.say("%s starts: %+v", r.name, options)
	client := q.client(func(c call) (*http.Response, error) {
		if !strings.HasSuffix(c.URL.Path, "/web") && !strings.HasSuffix(c.URL.Path, "/horizontalpodautoscalers") && !strings.HasSuffix(c.URL.Path, "/pods") {
			return c.send()
		}
		r.calls <- c
		return (<-r.fates)(c)
	})
	go func() {
		defer close(r.calls)
		change, err := client.Prepare(ctx, q.ref, options)
		if r.committed = err; err != nil {
			return
		}
		r.changes = !change.onlyRetargets()
		if r.committed = client.Commit(ctx, change); r.committed == nil {
			_ = client.Finish(ctx, change) // it may be overtaken or crash
		}
	}()
	q.runs = append(q.runs, r)
	q.await(r)
}

// advance lets a run make one call, which may fail.
func (q *sequence) advance(r *run) {
	c, n := r.waiting, q.IntN(100)
	isWrite := c.Method == http.MethodPatch && !c.URL.Query().Has("dryRun")
	send := func(c call) (*http.Response, error) {
		response, err := c.send()
		r.wrote = r.wrote || err == nil && response.StatusCode == http.StatusOK && c.writesTemplate()
		return response, err
	}
	fate, what := send, "sends"
	switch {
	case isWrite && n < 8:
		r.lostAnswer = true
		what, fate = "gets no answer to", func(c call) (*http.Response, error) {
			if response, err := send(c); err == nil {
				_ = response.Body.Close()
			}
			return nil, errCut
		}
	case isWrite && n < 16:
		what, fate = "times out on", call.unavailable
		q.late, r.unsure = append(q.late, c), r.unsure || c.writesTemplate()
	case n == 99:
		what, fate = "is refused", call.unavailable
	}
	q.say("%s %s %s %s %s", r.name, what, c.Method, c.URL.RequestURI(), c.body)
	r.fates <- fate
	if ended := q.await(r); ended && r.changes && !r.unsure && !errors.Is(r.committed, ErrUnknownOutcome) {
		// After a lost answer, a run that finds its own outcome cannot tell that another brought it about.
		truthful := r.wrote == (r.committed == nil) || r.lostAnswer && !r.wrote
		require.True(q.t, truthful, "%s says %v, after:\n%s", r.name, r.committed, q.story())
	}
	if isWrite {
		q.check()
	}
	if isWrite && q.IntN(12) == 0 && slices.Contains(q.runs, r) {
		q.crash(r)
	}
}

// await returns when the run waits with its next call, or has ended.
func (q *sequence) await(r *run) (ended bool) {
	var open bool
	if r.waiting, open = <-r.calls; !open {
		q.say("%s ends: %v", r.name, r.committed)
		q.runs = slices.DeleteFunc(q.runs, func(other *run) bool { return other == r })
		r.stop()
	}
	return !open
}

// crash lets no more of a run's calls through.
func (q *sequence) crash(r *run) {
	q.say("%s crashes", r.name)
	r.stop()
	for ended := false; !ended; ended = q.await(r) {
		r.fates <- func(c call) (*http.Response, error) { // not worth another try
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: c.Request}, nil
		}
	}
}

func (q *sequence) crashAll() {
	for len(q.runs) > 0 {
		q.crash(q.runs[0])
	}
}

// tidyUp shows that whatever was left, one more command ends it.
func (q *sequence) tidyUp() {
	point := q.scalePoints()[0]
	q.advise(625, 1024, point, point)
	q.complete(withHPA)
	q.check()
	assert.Empty(q.t, q.hpa().Annotations, q.story())
}
