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

	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

const (
	// maxListed keeps an Analytics far below etcd's limit for an object.
	maxListed = 100
	// Statuses are looked at ever less often, since a large cluster's take a while to gather.
	firstStatusPause, longestStatusPause = time.Second, 30 * time.Second
)

// keepAnalytics brings the status of each Analytics and RecommendationRule up to date until ctx ends.
func (p *Publisher) keepAnalytics(ctx context.Context) {
	for pause := firstStatusPause; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		made, total := p.made()
		pause = min(firstStatusPause+time.Duration(total)*10*time.Millisecond, longestStatusPause)
		for _, analytics := range p.catalog.AllAnalytics() {
			// A conflict means that a newer version is on its way here.
			if err := p.writeStatus(ctx, analytics, made[analytics.UID]); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
				p.problems.Note(problem.Write, err)
				pause = longestStatusPause
			}
		}
	}
}

// made returns each Analytics' first Recommendations by name: one more than are listed, if it has so many.
func (p *Publisher) made() (first map[types.UID][]v1alpha1.RecommendationRef, total int) {
	first = map[types.UID][]v1alpha1.RecommendationRef{}
	for name, o := range p.objects.All() {
		total++
		refs := first[o.analytics]
		at, _ := slices.BinarySearchFunc(refs, name, func(ref v1alpha1.RecommendationRef, name informer.Name) int {
			return cmp.Or(cmp.Compare(ref.Namespace, name.Namespace), cmp.Compare(ref.Name, name.Name))
		})
		if at <= maxListed {
			first[o.analytics] = slices.Insert(refs[:min(len(refs), maxListed)], at, v1alpha1.RecommendationRef{
				ObjectRef: v1alpha1.ObjectRef{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Recommendation", Namespace: name.Namespace, Name: name.Name},
				UID:       string(o.uid), TargetRef: o.target,
			})
		}
	}
	return first, total
}

func (p *Publisher) writeStatus(ctx context.Context, analytics *catalog.Analytics, made []v1alpha1.RecommendationRef) error {
	if analytics.Rule != nil {
		return p.writeRuleStatus(ctx, analytics, made)
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Selecting", Message: "Each selected workload has a Recommendation."}
	if len(made) > maxListed {
		ready.Message += fmt.Sprintf(" The first %d are listed; the label %s finds all.", maxListed, v1alpha1.LabelAnalyticsUID)
	}
	if analytics.Invalid != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "InvalidPolicy", analytics.Invalid.Error()
	}
	if analytics.Unsupported != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Unsupported", analytics.Unsupported.Error()
	}
	next := analytics.DeepCopy()
	next.Status.Recommendations = made[:min(len(made), maxListed)]
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(next.Status, analytics.Status) {
		return nil
	}
	next.Status.LastUpdateTime = new(metav1.Now())
	p.writes.WithLabelValues("analytics").Inc()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if _, err := p.clients.Analytics(next.Namespace).Update(ctx, next, metav1.UpdateOptions{FieldManager: kube.FieldManager}); err != nil {
		return fmt.Errorf("write the status of Analytics %s/%s: %w", next.Namespace, next.Name, err)
	}
	return nil
}
