package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

const (
	commitAttempts = 5
	// commitMaxAge is how old a namespace's HPAs, LimitRanges and quotas may be at the moment of writing.
	commitMaxAge = time.Second
)

var (
	// ErrStale says that the plan is no longer the one that was shown.
	ErrStale = errors.New("it changed since the plan was made, so nothing was written")
	// ErrUnknownOutcome says that the API server's answer was lost, and that it could not be asked again.
	ErrUnknownOutcome = errors.New("it is not known whether the change was written")
)

// Commit plans again, and writes the change only if the plan is the one that was shown and still passes. Other edits
// that were made meanwhile survive, and cause no conflict.
func (c *Client) Commit(ctx context.Context, shown *Change) error {
	return c.Batch(shown.options).Commit(ctx, shown)
}

// Commit is Client.Commit within a batch that has prepared nothing.
func (b *Batch) Commit(ctx context.Context, shown *Change) error {
	if shown.Plan.Err() != nil {
		return errors.New("a refused change cannot be committed")
	}
	if !shown.Plan.Changed() {
		return nil
	}
	b.reader.MaxAge = commitMaxAge
	var rejection error
	for range commitAttempts {
		now, err := b.plan(ctx, shown.of)
		if now == nil && !errors.Is(err, ErrNoAdvice) && !errors.Is(err, ErrNothingToUndo) {
			return err
		}
		if now == nil {
			return fmt.Errorf("%w: %v", ErrStale, err)
		}
		if differences := now.since(shown); len(differences) > 0 {
			return fmt.Errorf("%w: %s", ErrStale, strings.Join(differences, "; "))
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// A failed test looks like any invalid patch. If it was one, the next plan is made from what the object has now.
		if rejection = b.client.commit(ctx, now); !apierrors.IsInvalid(rejection) {
			if shown.written, shown.Notes = now.written, now.Notes; rejection == nil {
				now.Plan.Reserve(b.namespaces[now.Item.Namespace].quotas)
			}
			return rejection
		}
	}
	return fmt.Errorf("the API server rejected the patch: %w", rejection)
}

// Try has the API server check the change, rights and admission included, and stores nothing.
func (c *Client) Try(ctx context.Context, change *Change) error {
	if change.Plan.Err() != nil || !change.Plan.Changed() {
		return change.Plan.Err()
	}
	record, err := change.record(time.Now())
	if err == nil && change.Scaler != nil {
		err = c.tryScaler(ctx, change)
	}
	if err = cmp.Or(err, c.tryMinimum(ctx, change)); err == nil {
		_, err = c.dryRun(ctx, change.Item.Ref, change.operations(record))
	}
	return err
}

// since says, for people, how a fresh plan differs from the one that was shown.
func (c *Change) since(shown *Change) (differences []string) {
	if c.Item.UID != shown.Item.UID {
		return []string{"it was deleted and made again"}
	}
	was := map[[2]string]Difference{}
	for _, d := range shown.Diff() {
		was[[2]string{d.Container, d.Field}] = d
	}
	for _, d := range c.Diff() {
		key := [2]string{d.Container, d.Field}
		if old, found := was[key]; !found {
			differences = append(differences, fmt.Sprintf("%s would now go %s too", d.name(), d.move()))
		} else if old != d {
			differences = append(differences, fmt.Sprintf("%s would now go %s, not %s", d.name(), d.move(), old.move()))
		}
		delete(was, key)
	}
	for _, d := range shown.Diff() {
		if _, dropped := was[[2]string{d.Container, d.Field}]; dropped {
			differences = append(differences, fmt.Sprintf("%s would no longer go %s", d.name(), d.move()))
		}
	}
	if len(differences) > 0 { // a new warning is likely to be the cause
		for _, warning := range c.Plan.Warnings {
			if !slices.Contains(shown.Plan.Warnings, warning) {
				differences = append(differences, warning)
			}
		}
		for _, a := range c.Item.Advice.Containers {
			if recommend.Floor(&a) > recommend.Floor(shown.Item.Advice.Container(a.Name)) {
				differences = append(differences, a.Name+" was OOM-killed")
			}
		}
	}
	for _, field := range rolloutFields {
		if !reflect.DeepEqual(copyOf(c.Object.Object["spec"])[field], copyOf(shown.Object.Object["spec"])[field]) {
			differences = append(differences, "someone has edited its spec."+field+", which decides how its pods are replaced")
		}
	}
	if c.Scaler != nil && shown.Scaler != nil && !reflect.DeepEqual(c.Scaler.Object.Object["spec"], shown.Scaler.Object.Object["spec"]) {
		differences = append(differences, "someone has edited "+c.Scaler.String())
	}
	for _, r := range c.Plan.Refusals {
		if !slices.Contains(shown.Plan.Refusals, r) {
			differences = append(differences, r.Reason)
		}
	}
	if c.Item.Annotations[workloads.PreviousKey] != shown.Item.Annotations[workloads.PreviousKey] {
		differences = append(differences, "someone else has applied or undone a change")
	}
	return differences
}

func (c *Client) commit(ctx context.Context, change *Change) error {
	record, err := change.record(time.Now())
	if err = cmp.Or(err, c.tryMinimum(ctx, change)); err == nil && change.options.Undo {
		err = c.writeMinimum(ctx, change)
	}
	switch {
	case err != nil:
	case change.Scaler != nil:
		err = c.writeBoth(ctx, change, record)
	default:
		err = c.write(ctx, change.Item.Ref, change.operations(record), func(now *unstructured.Unstructured) (bool, error) { return change.hasRecord(now, record) })
	}
	if err == nil && !change.options.Undo {
		err = c.writeMinimum(ctx, change)
	}
	if err != nil {
		return err
	}
	if change.options.Undo && !change.onlyRetargets() {
		change.note(c.giveBack(ctx, change.Item.Ref, change.undone.Owners))
	}
	if change.Scaler != nil && !change.NeedsFinish() { // targets that stay values need no rollout
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
		defer cancel()
		change.note(c.finish(ctx, change))
	}
	return nil
}

// hasRecord tells from the record whether a write that got no answer has landed.
func (c *Change) hasRecord(now *unstructured.Unstructured, record string) (bool, error) {
	switch now.GetAnnotations()[workloads.PreviousKey] {
	case c.Item.Annotations[workloads.PreviousKey]:
		return false, nil
	case record:
		return true, nil
	}
	return false, fmt.Errorf("%w: the answer was lost, and someone else has changed it since", ErrUnknownOutcome)
}

// note keeps what went wrong after the change itself was written.
func (c *Change) note(err error) {
	if err != nil {
		c.Notes = append(c.Notes, err.Error())
	}
}
