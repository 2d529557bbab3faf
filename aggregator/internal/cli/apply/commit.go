package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/kube"
)

const commitAttempts = 5

// ErrStale says that someone changed the very values that a Change was planned from.
var ErrStale = errors.New("it changed since the plan was made, so nothing was written: look again")

// Commit writes a change that Prepare returned without an error. Edits that others made meanwhile survive and cause no
// conflict, unless they are to the same values.
func (c *Client) Commit(ctx context.Context, change *Change) error {
	return c.commit(ctx, change, nil)
}

// Try has the API server check the change as in Commit, rights and admission included, and stores nothing.
func (c *Client) Try(ctx context.Context, change *Change) error {
	return c.commit(ctx, change, []string{metav1.DryRunAll})
}

func (c *Client) commit(ctx context.Context, change *Change, dryRun []string) error {
	if !change.passed {
		return errors.New("a refused change cannot be committed")
	}
	if !change.Plan.Changed() {
		return nil
	}
	ref := change.Item.Ref
	resource, err := c.resource(ref.GroupKind(), ref.Namespace)
	if err != nil {
		return err
	}
	var rejected []byte
	var rejection error
	for range commitAttempts {
		object, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		operations, err := change.operations(object)
		if err != nil {
			return err
		}
		patch, err := json.Marshal(operations)
		if err != nil {
			return err
		}
		// A failed test looks like any invalid patch. It was one if the object now calls for another patch.
		if bytes.Equal(patch, rejected) {
			break
		}
		_, err = resource.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager, DryRun: dryRun})
		if !apierrors.IsInvalid(err) {
			return err
		}
		rejected, rejection = patch, err
	}
	return fmt.Errorf("the API server rejected the patch: %w", rejection)
}
