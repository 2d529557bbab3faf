package change

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// This file takes many workloads through a change. One that fails does not stop the others.

// Prepared is what came of planning many workloads.
type Prepared struct {
	// Changes have passed, though some may change nothing.
	Changes []*Change
	Failed  []Failure
	// Skipped counts the workloads with no advice, or nothing to undo.
	Skipped int
	// Groups counts those that were passed over, since they have nothing to change.
	Groups int
}

// Failure is a workload that is left as it is. Change shows what was refused, if it got that far.
type Failure struct {
	Item   workloads.Item
	Change *Change
	Err    error
}

// PrepareAll plans each workload. Unless the user has named them one by one, one with nothing to do is no failure.
func (c *Client) PrepareAll(ctx context.Context, items []workloads.Item, named bool, options Options) (all Prepared, _ error) {
	batch := c.Batch(options)
	for _, item := range items {
		if !named && item.IsGroup() {
			all.Groups++
			continue
		}
		if !named && (options.Undo && !item.Undoable || !options.Undo && item.NoAdvice != "") {
			all.Skipped++
			continue
		}
		change, err := batch.Prepare(ctx, item.Ref)
		switch {
		case ctx.Err() != nil:
			return Prepared{}, ctx.Err()
		case err != nil:
			all.Failed = append(all.Failed, Failure{item, change, err})
		default:
			all.Changes = append(all.Changes, change)
		}
	}
	return all, nil
}

// Progress is told of each step as it ends, by one goroutine at a time.
type Progress interface {
	// Written follows a change's commit, Waiting comes before its rollout is awaited, and Finished follows its Scaler's last write.
	Written(*Change, error)
	Waiting(*Change)
	Finished(*Change, error)
}

// CommitAll commits changes that have the same options, and then gives their rollouts some time to finish. If ctx ends
// before all are written, it returns those that are left.
func (c *Client) CommitAll(ctx context.Context, changes []*Change, timeout time.Duration, progress Progress) (left []*Change) {
	var scaled []*Change
	batch := c.Batch(changes[0].options)
	for i, change := range changes {
		err := batch.Commit(ctx, change)
		if errors.Is(err, context.Canceled) {
			return changes[i:]
		}
		if progress.Written(change, err); err == nil && change.Scaler != nil {
			scaled = append(scaled, change)
		}
	}
	for _, change := range scaled {
		if change.NeedsFinish() {
			progress.Waiting(change)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var finishing sync.WaitGroup
	var telling sync.Mutex
	for _, change := range scaled {
		finishing.Go(func() {
			err := c.Finish(ctx, change)
			telling.Lock()
			defer telling.Unlock()
			progress.Finished(change, err)
		})
	}
	finishing.Wait()
	return nil
}

// Patches are the changes as one YAML stream. The warnings are each one's own, and name those that are left out.
func Patches(changes []*Change, withNamespace bool, name func(workload.Ref) string) (text []byte, warnings []string, _ error) {
	var documents [][]byte
	for _, c := range changes {
		switch {
		case c.Operator() != "" && !c.Plan.Changed():
			continue
		case c.Operator() != "":
			warnings = append(warnings, name(c.Item.Ref)+" is left out, since an operator makes it: "+c.ForOwner())
			continue
		case !c.Strategic() && len(changes) > 1:
			warnings = append(warnings, name(c.Item.Ref)+" is left out, since its JSON patch needs a file of its own: name it alone")
			continue
		}
		for _, warning := range c.Plan.Warnings {
			warnings = append(warnings, name(c.Item.Ref)+": "+warning)
		}
		patch, err := c.Patch(withNamespace)
		if err != nil {
			return nil, nil, err
		}
		documents = append(documents, patch)
		if patch, err = c.ScalerPatch(withNamespace); err != nil {
			return nil, nil, err
		} else if patch != nil {
			documents = append(documents, patch)
		}
	}
	return bytes.Join(documents, []byte("---\n")), warnings, nil
}
