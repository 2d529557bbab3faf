package publish

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/problem"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

const (
	// maxListed keeps an Analytics far below etcd's limit for an object.
	maxListed = 100
	// Statuses are looked at ever less often, since a large cluster's take a while to gather.
	firstStatusPause, longestStatusPause = time.Second, 30 * time.Second
)

// keepAnalytics brings the status of each Analytics up to date until ctx ends.
func (p *Publisher) keepAnalytics(ctx context.Context) {
	for pause := firstStatusPause; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		objects := p.objects.All()
		pause = min(firstStatusPause+time.Duration(len(objects))*10*time.Millisecond, longestStatusPause)
		made := map[types.UID][]v1alpha1.RecommendationRef{}
		for name, o := range objects {
			made[o.analytics] = append(made[o.analytics], v1alpha1.RecommendationRef{
				ObjectRef: v1alpha1.ObjectRef{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Recommendation", Namespace: name.Namespace, Name: name.Name},
				UID:       string(o.uid), TargetRef: o.target,
			})
		}
		for _, analytics := range p.catalog.AllAnalytics() {
			// A conflict means that a newer version is on its way here.
			if err := p.writeStatus(ctx, analytics, made[analytics.UID]); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
				p.problems.Note(problem.Write, err)
				pause = longestStatusPause
			}
		}
	}
}

func (p *Publisher) writeStatus(ctx context.Context, analytics *catalog.Analytics, made []v1alpha1.RecommendationRef) error {
	slices.SortFunc(made, func(a, b v1alpha1.RecommendationRef) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Selecting", Message: "Each selected workload has a Recommendation."}
	if len(made) > maxListed {
		ready.Message += fmt.Sprintf(" The first %d are listed; the label %s finds all.", maxListed, v1alpha1.LabelAnalyticsUID)
	}
	if analytics.Invalid != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "InvalidPolicy", analytics.Invalid.Error()
	}
	next := analytics.DeepCopy()
	next.Status.Recommendations = made[:min(len(made), maxListed)]
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(next.Status, analytics.Status) {
		return nil
	}
	next.Status.LastUpdateTime = new(metav1.Now())
	p.writes.WithLabelValues("Analytics").Inc()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if _, err := p.clients.Analytics(next.Namespace).Update(ctx, next, metav1.UpdateOptions{FieldManager: kube.FieldManager}); err != nil {
		return fmt.Errorf("write the status of Analytics %s/%s: %w", next.Namespace, next.Name, err)
	}
	return nil
}
