package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// step is a part of the start, which says why the aggregator is not ready until it has worked.
type step struct {
	what   string
	log    *slog.Logger
	reason atomic.Pointer[error]
}

func (p *process) newStep(what string) *step {
	s := &step{what: what, log: p.log}
	s.reason.Store(new(errors.New(what)))
	return s
}

func (s *step) err() error { return *s.reason.Load() }

// retry repeats try until it works.
func (s *step) retry(ctx context.Context, try func(context.Context) error) error {
	failing := false
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := try(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrNewer) {
			s.reason.Store(&err)
			return true, cmp.Or(ctx.Err(), err)
		}
		s.reason.Store(new(fmt.Errorf("%s: %w", s.what, err)))
		if !failing {
			s.log.Warn(s.what+"; this is retried", "error", err)
		}
		failing = true
		return false, nil
	})
}
