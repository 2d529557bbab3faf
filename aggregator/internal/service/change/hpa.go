package change

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// A change of requests and targets is two objects and a rollout. So that the scale point holds wherever the change is
// cut short, it goes in three steps:
//
//  1. Each target becomes the AverageValue that it comes to, which no request moves.
//  2. The template changes.
//  3. Once no pod has the old requests, each target becomes a utilisation again.
//
// Two runs could cross: one takes step 3 between the other's steps 1 and 2. So each change has an ID.
//
//   - Before step 1, it claims the workload by putting the ID in an annotation. Step 2 demands that claim, and removes it.
//   - Step 1 puts the ID on the HPA, so it always moves the HPA's resource version.
//   - Whoever writes a utilisation reads the HPA, then makes sure of the template and that it has no claim, and then
//     writes the HPA at the version that it read.
//
// A run whose step 1 came before that read has then lost its claim, and one whose step 1 comes later fails the write.
// Nobody waits for a claim: a later run replaces it, so a crash blocks nothing.

// ErrOvertaken says that another change has replaced this one before all its steps were taken.
var ErrOvertaken = errors.New("another change has overtaken this one")

// errClaimed stands for a claim that was in the way, and is worth another try.
var errClaimed = errors.New("another change of it is under way")

// kedaTimeout is how long KEDA may take to pass a target on to its HPA.
const kedaTimeout = 10 * time.Second

// targets gives one for each retarget.
func (c *Change) targets(pick func(plan.Retarget) workload.Target) (targets []workload.Target) {
	for _, r := range c.Plan.Retargets {
		targets = append(targets, pick(r))
	}
	return targets
}

func original(r plan.Retarget) workload.Target { return r.Target }

// suspended is a target after the first step. It remembers the percentage that an undo goes back to.
func (c *Change) suspended(r plan.Retarget) workload.Target {
	t, was := r.Target, c.Plan.Requested(r.Target)
	if percent := t.UtilizationOf(was, was); c.options.Undo && r.Utilization > 0 {
		t.Suspended, t.SuspendedOf = r.Utilization, c.Plan.WillRequest(t)
	} else if percent > 0 {
		t.Suspended, t.SuspendedOf = percent, was
	}
	t.Percent, t.Value = 0, r.ScalePoint
	return t
}

// twoWrites is one attempt at the first two steps.
type twoWrites struct {
	*Change
	client     *Client
	id, record string
	// wroteScaler says that the first step was taken, and unsure that the second got no answer.
	wroteScaler, unsure bool
}

// writeBoth takes the first two steps, and takes the first back if the second fails.
func (c *Client) writeBoth(ctx context.Context, change *Change, record string) error {
	if err := c.tryScaler(ctx, change); err != nil {
		return err
	}
	w := twoWrites{Change: change, client: c, id: rand.Text(), record: record}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*writeTimeout)
	defer cancel()
	for _, step := range []func(context.Context) error{w.claim, w.suspend, w.awaitKEDA, w.writeTemplate} {
		if err := step(ctx); err != nil {
			return w.takeBack(ctx, err)
		}
	}
	return nil
}

func (c *Client) tryScaler(ctx context.Context, change *Change) error {
	s := change.Scaler
	if _, err := c.dryRun(ctx, s.Ref, s.operations("", change.targets(change.suspended))); err != nil {
		return fmt.Errorf("%s cannot be patched: %w", s, err)
	}
	return nil
}

func claimOf(object *unstructured.Unstructured) string {
	return object.GetAnnotations()[workload.ChangeKey]
}

// claimOperations replace the claim that the object had when it was read. An empty ID removes it.
func claimOperations(object *unstructured.Unstructured, id string) []plan.Operation {
	e := editor{object: object, guarded: true}
	e.expect("metadata", "uid")
	e.annotate(map[string]string{workload.ChangeKey: id}, "metadata")
	return e.operations
}

// dropClaim makes the second step of the change that has claimed the workload fail.
func (c *Client) dropClaim(ctx context.Context, ref workload.Ref, object *unstructured.Unstructured) error {
	err := c.patch(ctx, ref, claimOperations(object, ""))
	if apierrors.IsInvalid(err) {
		return errClaimed
	}
	return err
}

func (w *twoWrites) claim(ctx context.Context) error {
	operations := claimOperations(w.Object, w.id)
	_ = unstructured.SetNestedField(w.Object.Object, w.id, "metadata", "annotations", workload.ChangeKey) // it has metadata
	return w.client.write(ctx, w.Item.Ref, operations, func(now *unstructured.Unstructured) (bool, error) { return claimOf(now) == w.id, nil })
}

// suspend is the first step. The dry run between its read and its write shows that the workload is still as planned.
func (w *twoWrites) suspend(ctx context.Context) error {
	return retry.OnError(backoff, isTransient, func() error {
		s, err := w.client.scaler(ctx, w.Scaler.Ref)
		if err != nil {
			return err
		}
		if w.wroteScaler = s.changeID() == w.id; w.wroteScaler { // only the answer was lost
			return nil
		}
		if !s.has(w.targets(original)...) {
			return fmt.Errorf("%w: someone has edited %s", ErrStale, s)
		}
		if w.written, err = w.client.dryRun(ctx, w.Item.Ref, w.operations(w.record)); err != nil {
			return err
		}
		w.Scaler = s
		err = w.client.setTargets(ctx, s, w.id, w.targets(w.suspended))
		w.wroteScaler = err == nil
		return err
	})
}

// awaitKEDA waits until the first step has reached the HPA. A paused ScaledObject has none.
func (w *twoWrites) awaitKEDA(ctx context.Context) error {
	if !w.Scaler.isKEDA() {
		return nil
	}
	ref := scalerRef(w.Item.Namespace, workload.Target{HPA: w.Plan.Retargets[0].Target.HPA})
	err := wait.PollUntilContextTimeout(ctx, w.client.poll/5, kedaTimeout, true, func(ctx context.Context) (bool, error) {
		hpa, err := w.client.scaler(ctx, ref)
		if err != nil && !isTransient(err) && !apierrors.IsNotFound(err) {
			return false, err
		}
		return apierrors.IsNotFound(err) || err == nil && hpa.has(w.targets(w.suspended)...), nil
	})
	if err != nil {
		return fmt.Errorf("KEDA has not passed the change of %s on to HPA %s, so nothing was changed: %v", w.Scaler, ref.Name, err)
	}
	return nil
}

func (w *twoWrites) writeTemplate(ctx context.Context) error {
	err := w.client.patch(ctx, w.Item.Ref, w.operations(w.record))
	w.unsure = mayHaveWritten(err)
	return err
}

// takeBack cleans up after a step that failed. It returns nil if the second step turns out to have been taken.
func (w *twoWrites) takeBack(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	outcome := cause
	err := retry.OnError(backoff, isTransient, func() error {
		s, scalerErr := w.client.scaler(ctx, w.Scaler.Ref)
		object, err := w.client.Object(ctx, w.Item.Ref)
		if err != nil {
			return err
		}
		if claimOf(object) == w.id { // without it, a write that is still on its way fails
			if err := w.client.dropClaim(ctx, w.Item.Ref, object); err != nil {
				return err
			}
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", workload.ChangeKey)
		} else if w.unsure {
			if written, err := w.hasRecord(object, w.record); written || err != nil {
				outcome = err
				return nil
			}
		}
		w.unsure = false
		switch mine := scalerErr == nil && s.changeID() == w.id; {
		case scalerErr != nil:
			return scalerErr
		case !mine && (!w.wroteScaler || s.has(w.targets(original)...)):
		case !mine || claimOf(object) != "" || !w.sameRequests(object, w.Object):
			outcome = fmt.Errorf("%w: this one gave %s an AverageValue target, which scales alike, and left the workload alone", ErrOvertaken, s)
		default:
			return w.restore(ctx, s)
		}
		return nil
	})
	switch {
	case err != nil && w.unsure:
		return fmt.Errorf("%w: %v. %s has an AverageValue target, which scales alike", ErrUnknownOutcome, cause, w.Scaler)
	case err != nil:
		return fmt.Errorf("%v; %s may keep an AverageValue target, which scales alike, since it could not be put back: %v", cause, w.Scaler, err)
	}
	return outcome
}

// restore gives the scaler what it had before the first step.
func (w *twoWrites) restore(ctx context.Context, now *Scaler) error {
	before := w.targets(func(r plan.Retarget) workload.Target { return w.Scaler.target(r.Target.Metric()) })
	if err := w.client.setTargets(ctx, now, cmp.Or(w.Scaler.changeID(), w.id), before); err != nil {
		return err
	}
	w.note(w.client.giveBack(ctx, now.Ref, w.ownersOf(w.Scaler.Object)))
	return nil
}
