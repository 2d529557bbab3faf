package informer

import (
	"cmp"
	"context"
	"sync"
)

// A Watch is any Informer, or a Set.
type Watch interface {
	Run(context.Context)
	AwaitSync(context.Context) error
	Err() error
}

// A Set is several watches that run as one.
type Set []Watch

// Run runs them all until ctx ends.
func (s Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, w := range s {
		running.Go(func() { w.Run(ctx) })
	}
}

// AwaitSync returns once the first list of each is in, or ctx has ended.
func (s Set) AwaitSync(ctx context.Context) (err error) {
	for _, w := range s {
		err = cmp.Or(err, w.AwaitSync(ctx))
	}
	return err
}

// Err is the first that any has.
func (s Set) Err() (err error) {
	for _, w := range s {
		err = cmp.Or(err, w.Err())
	}
	return err
}
