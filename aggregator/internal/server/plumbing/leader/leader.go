// Package leader picks one active aggregator through a Lease.
//
// A Lease alone cannot stop a paused leader from waking and writing once more,
// so the store also fences its writes.
package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// LeaseName is the Lease in the aggregator's namespace.
const LeaseName = "snug-aggregator"

// ErrDeposed means that the Lease was not renewed in time, so another
// aggregator may be active.
var ErrDeposed = errors.New("lost the lease " + LeaseName)

type timing struct{ lease, renew, retry time.Duration }

// lock releases only its own Lease. The elector goes by what it knew before a pause, and would free a successor's.
type lock struct {
	resourcelock.Interface
	// holder is from the read that the elector makes before a release.
	holder string
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.holder = record.HolderIdentity
	}
	return record, raw, err
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == "" && l.holder != l.Identity() {
		return nil
	}
	return l.Interface.Update(ctx, record)
}

// Run waits for the Lease and calls lead while it holds it. When ctx ends, the
// Lease is kept until lead returns, so that a last checkpoint is still the
// leader's, and is then handed over at once.
func Run(ctx context.Context, client kubernetes.Interface, namespace string, log *slog.Logger, lead func(context.Context) error) error {
	// A standby takes over 12 to 17 s after a crash, which leaves it time to load the checkpoints.
	return run(ctx, client, namespace, log, timing{lease: 12 * time.Second, renew: 9 * time.Second, retry: time.Second}, lead)
}

func run(ctx context.Context, client kubernetes.Interface, namespace string, log *slog.Logger, t timing, lead func(context.Context) error) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name the lease's holder: %w", err)
	}
	// The suffix keeps a restarted container from taking its old term for its own.
	identity := host + "_" + rand.Text()[:8]

	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &lock{Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: LeaseName},
			Client:     client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}},
		LeaseDuration:   t.lease,
		RenewDeadline:   t.renew,
		RetryPeriod:     t.retry,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				log.Info("lease changed hands", "holder", holder, "leading", holder == identity)
			},
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}

	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		work, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(term, func() { stop(ErrDeposed) })()
		err := lead(work)
		if term.Err() != nil {
			return ErrDeposed
		}
		return err
	}
}
