package publish

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/server/update"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// retryKindAfter is how soon a new right to patch a custom kind is noticed.
const retryKindAfter = 10 * time.Minute

// annotations returns the write that a workload's annotations need, or nil.
func (p *Publisher) annotations(a update.Advice, current *object) (*write, error) {
	w := a.Workload
	if refused, found := p.refusedKinds.Load(w.GroupKind()); !a.Selected || w.UID == "" || found && time.Since(refused.(time.Time)) < retryKindAfter {
		return nil, nil
	}
	wanted, err := p.wantedAnnotations(a, current)
	if err != nil {
		return nil, err
	}
	differs := false
	for key, value := range wanted {
		differs = differs || !a.Written.Is(key, value)
	}
	if !differs {
		return nil, nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": wanted}})
	if err != nil {
		return nil, fmt.Errorf("encode the annotations of %s: %w", w.Ref, err)
	}
	send := func(ctx context.Context) error { return p.patch(ctx, w.Ref, patch) }
	return &write{what: "annotations", digest: maphash.Bytes(p.seed, patch), send: send}, nil
}

// wantedAnnotations has nil for each that should go, and leaves out those that are none of snug's business.
func (p *Publisher) wantedAnnotations(a update.Advice, current *object) (map[string]*string, error) {
	wanted := map[string]*string{}
	optedOut := a.Policy("").Ignore || current != nil && current.adoption == v1alpha1.AdoptionStatus
	if optedOut || len(a.Advice.Containers) == 0 {
		// Advice that is no longer kept up must not be left for tools to apply. A Crane annotation without ours
		// beside it is someone else's, and advice from before the history was lost is better than none.
		if optedOut && !a.Written.Is(annotation.Key, nil) {
			wanted[annotation.Key] = nil
			if p.config.CraneAnnotation {
				wanted[annotation.CraneKey] = nil
			}
		}
		return wanted, nil
	}
	own, err := a.Advice.Encode()
	if err != nil {
		return nil, err
	}
	wanted[annotation.Key] = &own
	if advice := craneOf(a); p.config.CraneAnnotation && len(advice.Containers) > 0 {
		crane, err := advice.Encode()
		if err != nil {
			return nil, err
		}
		wanted[annotation.CraneKey] = &crane
	}
	return wanted, nil
}

func (p *Publisher) patch(ctx context.Context, ref workload.Ref, patch []byte) error {
	// Through status, a patch leaves the generation alone and cannot reach the template. Custom resources ignore
	// metadata that is sent there.
	var subresources []string
	if ref.IsBuiltIn() {
		subresources = []string{"status"}
	}
	_, err := p.clients.Metadata.Resource(p.catalog.Resource(ref)).Namespace(ref.Namespace).
		Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager}, subresources...)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err) && !ref.IsBuiltIn(): // the right is optional, and the Recommendation has the advice
		p.refusedKinds.Store(ref.GroupKind(), time.Now())
		return nil
	}
	return err
}

// craneOf is the advice as Crane's annotation has it.
func craneOf(a update.Advice) annotation.Crane {
	return recommend.Crane(a.Advice, a.Input(nil, time.Time{}))
}
