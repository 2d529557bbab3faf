package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/service/change"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// changeLifetime is how long a diff may wait for its yes.
const changeLifetime = 10 * time.Minute

var (
	errExpired  = errors.New("that diff is too old, so nothing was written")
	errNotShown = errors.New("that diff is not waiting for a yes")
	errNoRecord = fmt.Errorf("%w: this run of snug ui has no record of it", change.ErrUnknownOutcome)
)

// A phase is how far a save has come.
type phase string

const (
	shown      phase = "shown"      // it awaits a yes
	writing    phase = "writing"    // it is being planned again, or written
	rolling    phase = "rolling"    // it is written, and the HPA's last step waits for the rollout
	done       phase = "done"       // all is written
	unfinished phase = "unfinished" // it is written but for the HPA's last step, which nothing waits for
	overtaken  phase = "overtaken"  // it was written, and another change has replaced it before the HPA's last step
	cancelled  phase = "cancelled"  // nothing was written
	failed     phase = "failed"     // the Failure says what was written, if anything
)

// outcome is what a page shows of a save.
type outcome struct {
	Phase phase `json:"phase"`
	// Done says what the change does, and Effect what becomes of the pods.
	Done    string   `json:"done,omitempty"`
	Effect  string   `json:"effect,omitempty"`
	Scaler  string   `json:"scaler,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Failure *failure `json:"failure,omitempty"`
}

type save struct {
	outcome
	change *change.Change
	stop   context.CancelFunc
}

// saves follow each change from its diff to its outcome. What is written is what was shown, and the outcome outlives the
// request, the dialog and the page.
type saves struct {
	client  *change.Client
	mu      sync.Mutex
	byID    map[string]*save
	running sync.WaitGroup
}

func (s *saves) add(c *change.Change, undo bool) string {
	id, added := rand.Text(), &save{outcome: outcome{Phase: shown, Done: doneOf(c, undo), Effect: effectOf(c)}, change: c}
	if c.Scaler != nil {
		added.Scaler = c.Scaler.String()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[id] = added
	time.AfterFunc(changeLifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if added.Phase == shown {
			added.Phase, added.Failure = failed, failureOf(errExpired)
		}
		if added.stop == nil {
			added.change = nil
		}
	})
	return id
}

// start takes a yes. The channel gives the result of the write.
func (s *saves) start(id string, accepted []string) (<-chan error, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	started := s.byID[id]
	if started == nil || started.Phase != shown {
		return nil, errNotShown
	}
	for _, refusal := range started.change.Plan.Refusals {
		if !slices.Contains(accepted, refusal.Reason) {
			return nil, badInput("this refusal was not accepted: %s", refusal.Reason)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	started.Phase, started.stop = writing, stop
	written := make(chan error, 1)
	s.running.Go(func() {
		defer stop()
		s.run(ctx, started, written)
	})
	return written, nil
}

func (s *saves) run(ctx context.Context, running *save, written chan<- error) {
	reach := func(p phase, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		running.Notes = running.change.Notes
		if running.Phase = p; err != nil {
			running.Failure = failureOf(err)
		}
	}
	err := s.client.Commit(ctx, running.change)
	switch {
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, change.ErrStale)):
		reach(cancelled, nil)
	case err != nil:
		reach(failed, err)
	case running.change.NeedsFinish():
		reach(rolling, nil)
	default:
		reach(done, nil)
	}
	if written <- err; err != nil || !running.change.NeedsFinish() {
		return
	}
	switch err := s.client.Finish(ctx, running.change); {
	case errors.Is(err, change.ErrOvertaken):
		reach(overtaken, err)
	case err != nil:
		reach(unfinished, err)
	default:
		reach(done, nil)
	}
}

// cancel stops a save if that is still possible. A write that has been sent goes on, so only the outcome tells.
func (s *saves) cancel(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch found := s.byID[id]; {
	case found == nil:
	case found.Phase == shown:
		found.Phase = cancelled
	case found.Phase == writing:
		found.stop()
	}
}

func (s *saves) outcome(id string) outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byID[id]; found != nil {
		return found.outcome
	}
	return outcome{Phase: failed, Failure: failureOf(errNoRecord)}
}

// close stops the saves that are under way, waits for their writes, and says what came of each.
func (s *saves) close() (outcomes []string) {
	var stopped []*save
	s.mu.Lock()
	for _, found := range s.byID {
		switch found.Phase {
		case writing, rolling:
			found.stop()
			stopped = append(stopped, found)
		case shown:
			found.Phase = cancelled
		}
	}
	s.mu.Unlock()
	s.running.Wait()
	for _, found := range stopped {
		text := found.Done
		switch found.Phase {
		case cancelled:
			text = "nothing was written"
		case failed, overtaken:
			text = found.Failure.Message
		case unfinished:
			text = "it is changed, but " + found.Scaler + " keeps an AverageValue target, which scales alike. " +
				"After the rollout, `snug apply --with-hpa` finishes the change"
		}
		outcomes = append(outcomes, workloads.Name(found.change.Item.Ref)+" in "+found.change.Item.Namespace+": "+text)
	}
	return outcomes
}
