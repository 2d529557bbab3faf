package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/test/cluster"
)

const (
	prologue    = 26 * time.Hour // past the warm-up
	sceneLength = 20 * time.Minute
	outage      = 6 * time.Hour
	// A script of days is played in seconds, so decreases cannot wait for a period.
	noPeriod = "--set=period=0s"
)

func TestFaults(t *testing.T) {
	cluster.NeedRoot(t, "the full disk is a tmpfs")
	c := cluster.Shared(t)
	for _, seed := range seeds(t, "1-4") {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			takeover, err := runSeed(t.Context(), c, seed)
			require.NoError(t, err)
			if takeover > 0 {
				t.Log("the slowest takeover took", takeover)
			}
		})
	}
}

func BenchmarkHeadlineFaults(b *testing.B) {
	cluster.NeedRoot(b, "the full disk is a tmpfs")
	c, all := cluster.Shared(b), seeds(b, "1-20")
	var mu sync.Mutex
	var wrong int
	var takeover time.Duration
	var group errgroup.Group
	group.SetLimit(8) // a run mostly waits for leases and elections
	for _, seed := range all {
		group.Go(func() error {
			took, err := runSeed(b.Context(), c, seed)
			mu.Lock()
			defer mu.Unlock()
			takeover = max(takeover, took)
			if err != nil {
				wrong++
				fmt.Fprintf(os.Stderr, "seed %d: %v\n", seed, err)
			}
			return nil
		})
	}
	require.NoError(b, group.Wait())
	b.ReportMetric(float64(len(all)), "fault_runs")
	b.ReportMetric(float64(wrong), "fault_runs_wrong")
	b.ReportMetric(takeover.Seconds(), "takeover_max_seconds")
}

func seeds(t testing.TB, otherwise string) (all []uint64) {
	from, to, _ := strings.Cut(cmp.Or(os.Getenv("SNUG_FAULT_SEEDS"), otherwise), "-")
	first, firstErr := strconv.ParseUint(from, 10, 32)
	last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
	require.NoError(t, errors.Join(firstErr, lastErr), "SNUG_FAULT_SEEDS is a number, or a range such as 1-100")
	require.LessOrEqual(t, first, last)
	for seed := first; seed <= last; seed++ {
		all = append(all, seed)
	}
	return all
}

// plan gives a seed its layout, and every fault of that layout in an order of its own.
// Each fourth seed is highly available.
func plan(seed uint64, random *rand.Rand) (layout, []fault) {
	l, faults := layout{aggregators: 1, smallDisk: true}, slices.Concat(faultsAnywhere, faultsAlone, []fault{fullDisk})
	if seed%4 == 0 {
		l, faults = layout{aggregators: 2, servers: 3}, slices.Concat(faultsAnywhere, faultsInCluster)
	}
	l.flags = []string{fmt.Sprintf("--checkpoint-interval=%dms", 100+random.IntN(100)), noPeriod}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return l, faults
}

// runSeed plays one script at two sites, breaks one of them, and compares the two.
func runSeed(ctx context.Context, c *cluster.Cluster, seed uint64) (takeover time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*cluster.Patience)
	defer cancel()
	random := rand.New(rand.NewPCG(seed, 5))
	l, faults := plan(seed, random)

	calm, calmErr := newSite(ctx, c, layout{aggregators: 1, flags: []string{noPeriod}})
	defer calm.close()
	stormy, stormyErr := newSite(ctx, c, l)
	defer stormy.close()
	if err := errors.Join(calmErr, stormyErr); err != nil {
		return 0, err
	}
	storm := &chaos{site: stormy, random: random}
	if err := storm.run(ctx, seed, faults, calm); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, stormy.logs())
	}
	return storm.takeover, nil
}

func (c *chaos) run(ctx context.Context, seed uint64, faults []fault, calm *site) error {
	start := time.Now().Add(-prologue - outage - time.Duration(len(faults))*sceneLength)
	script, calmScript := newScript(seed, c.namespace, start), newScript(seed, calm.namespace, start)
	err := errors.Join(script.Create(ctx, c.cluster.Client), calmScript.Create(ctx, c.cluster.Client), c.start(ctx), calm.start(ctx))
	if err != nil {
		return err
	}
	undisturbed := func(length, step time.Duration) error {
		return errors.Join(c.play(ctx, script.next(length, step), 0), calm.play(ctx, calmScript.next(length, step), 0))
	}

	if err := undisturbed(prologue, time.Hour); err != nil {
		return err
	}
	var story []string
	for _, f := range faults {
		story = append(story, f.name)
		length, step := sceneLength, time.Minute
		if f.outage {
			length, step = outage, time.Hour
		}
		err := errors.Join(c.suffer(ctx, f, script.stutter(script.next(length, step), c.random)), calm.play(ctx, calmScript.next(length, step), 0))
		if err != nil {
			return fmt.Errorf("after %q: %w", story, err)
		}
	}
	// Logs are read in order, so once this scene is counted no duplicate is still on its way.
	if err := undisturbed(sceneLength, time.Minute); err != nil {
		return err
	}
	if err := c.awaitLike(ctx, calm, script); err != nil {
		return fmt.Errorf("after %q: %w", story, err)
	}
	// What is in memory may be right while what is stored is not.
	if err := errors.Join(c.terminate(ctx), c.awaitLike(ctx, calm, script)); err != nil {
		return fmt.Errorf("after %q and a restart: %w", story, err)
	}
	// A start works all advice out at once, for which the calm site might wait a minute.
	if err := errors.Join(calm.aggregators[0].current().Stop(), c.awaitPublishedLike(ctx, calm, script)); err != nil {
		return fmt.Errorf("after %q: %w", story, err)
	}
	return nil
}

func (c *chaos) suffer(ctx context.Context, f fault, messages scene) error {
	if _, err := c.leader(ctx); err != nil {
		return err
	}
	var sendErr error
	c.sent = make(chan struct{})
	go func() {
		defer close(c.sent)
		sendErr = c.play(ctx, messages, 20*time.Millisecond)
	}()
	err := f.inject(c, ctx)
	<-c.sent
	return errors.Join(err, sendErr)
}
