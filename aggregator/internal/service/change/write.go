package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// writeTimeout bounds a write, which goes on even if the user has given up waiting, so that its outcome is known.
const writeTimeout = 30 * time.Second

// backoff is for conflicts, and for an API server that fails for a moment.
var backoff = wait.Backoff{Steps: 6, Duration: 20 * time.Millisecond, Factor: 2.5, Jitter: 0.2}

// write sends a patch whose tests let it land only once. If the answer is lost, it reads the object back, and sends the
// patch again if it has not landed, since the first might still be on its way.
func (c *Client) write(ctx context.Context, ref workload.Ref, operations []plan.Operation, landed func(*unstructured.Unstructured) (bool, error)) error {
	err := c.patch(ctx, ref, operations)
	if !mayHaveWritten(err) {
		return err
	}
	for resent := errors.Is(err, context.DeadlineExceeded); ; resent = true {
		object, readErr := c.readBack(ctx, ref)
		if readErr != nil {
			return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		if written, unknown := landed(object); written || unknown != nil {
			return unknown
		}
		if resent {
			return err
		}
		if err = c.patch(ctx, ref, operations); err == nil {
			return nil
		}
	}
}

func (c *Client) readBack(ctx context.Context, ref workload.Ref) (object *unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout/3)
	defer cancel()
	err = retry.OnError(backoff, isTransient, func() error {
		object, err = c.Object(ctx, ref)
		return err
	})
	return object, err
}

// mayHaveWritten says that there was no answer, or one that can have come from a proxy, or before the write ended.
func mayHaveWritten(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return err != nil && !answered ||
		apierrors.IsTimeout(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsUnexpectedServerError(err)
}

// isTransient says that another try may succeed.
func isTransient(err error) bool {
	if errors.Is(err, ErrStale) || errors.Is(err, ErrOvertaken) || errors.Is(err, errNoSelector) || meta.IsNoMatchError(err) {
		return false
	}
	return mayHaveWritten(err) || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err) || apierrors.IsResourceExpired(err)
}

// ifUnchanged makes a patch fail with a conflict unless the object is at the version that was read.
func ifUnchanged(object *unstructured.Unstructured, operations ...plan.Operation) []plan.Operation {
	return append(operations, plan.Operation{Op: "replace", Path: plan.Pointer("metadata", "resourceVersion"), Value: object.GetResourceVersion()})
}

func (c *Client) patch(ctx context.Context, ref workload.Ref, operations []plan.Operation) error {
	_, err := c.send(context.WithoutCancel(ctx), ref, operations)
	return err
}

// dryRun returns the object as the patch would leave it.
func (c *Client) dryRun(ctx context.Context, ref workload.Ref, operations []plan.Operation) (*unstructured.Unstructured, error) {
	return c.send(ctx, ref, operations, metav1.DryRunAll)
}

func (c *Client) send(ctx context.Context, ref workload.Ref, operations []plan.Operation, dryRun ...string) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(ref.GroupKind(), ref.Namespace)
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return resource.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager, DryRun: dryRun})
}
