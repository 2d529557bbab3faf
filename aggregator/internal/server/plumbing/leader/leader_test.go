package leader

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func TestTheLeaseIsHeldThroughShutdownAndThenHandedOver(t *testing.T) {
	c := cluster.Shared(t)
	namespace := c.Namespace(t)
	// The standby would wait an hour for a lease that was not released.
	long := timing{lease: time.Hour, renew: time.Minute, retry: 20 * time.Millisecond}
	events := make(chan string, 3)

	first, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	ended := make(chan error, 1)
	go func() {
		ended <- run(first, c.Client, namespace, quiet, long, func(ctx context.Context) error {
			events <- "first leads"
			<-ctx.Done()
			lease, err := c.Client.CoordinationV1().Leases(namespace).Get(t.Context(), LeaseName, metav1.GetOptions{})
			if err == nil && *lease.Spec.HolderIdentity != "" {
				events <- "first ends, still the holder"
			}
			return err
		})
	}()
	require.Equal(t, "first leads", <-events)

	shutDown()
	require.NoError(t, run(t.Context(), c.Client, namespace, quiet, long, func(context.Context) error {
		events <- "second leads"
		return nil
	}))
	require.NoError(t, <-ended)
	assert.Equal(t, "first ends, still the holder", <-events)
	assert.Equal(t, "second leads", <-events)
}

func TestALeaderWhoseLeaseIsTakenIsStopped(t *testing.T) {
	c := cluster.Shared(t)
	namespace := c.Namespace(t)
	brisk := timing{lease: time.Hour, renew: 2 * time.Second, retry: 100 * time.Millisecond}
	err := run(t.Context(), c.Client, namespace, quiet, brisk, func(ctx context.Context) error {
		_, err := c.Client.CoordinationV1().Leases(namespace).Patch(t.Context(), LeaseName, types.MergePatchType,
			[]byte(`{"spec":{"holderIdentity":"another"}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		<-ctx.Done()
		assert.ErrorIs(t, context.Cause(ctx), ErrDeposed)
		return nil
	})
	require.ErrorIs(t, err, ErrDeposed)
}

func TestALeaderThatEndsLeavesItsSuccessorsLeaseAlone(t *testing.T) {
	c := cluster.Shared(t)
	namespace := c.Namespace(t)
	leases := c.Client.CoordinationV1().Leases(namespace)
	// Like a paused leader, it does not look at the lease again before it ends.
	unaware := timing{lease: 3 * time.Hour, renew: 2 * time.Hour, retry: time.Hour}
	require.NoError(t, run(t.Context(), c.Client, namespace, quiet, unaware, func(ctx context.Context) error {
		require.NoError(t, cluster.Await(ctx, func(ctx context.Context) error {
			lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
			if err == nil && !lease.Spec.RenewTime.After(lease.Spec.AcquireTime.Time) {
				return errors.New("the first renewal is still to come")
			}
			return err
		}))
		_, err := leases.Patch(ctx, LeaseName, types.MergePatchType, []byte(`{"spec":{"holderIdentity":"another"}}`), metav1.PatchOptions{})
		return err
	}))
	lease, err := leases.Get(t.Context(), LeaseName, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "another", *lease.Spec.HolderIdentity)
}
