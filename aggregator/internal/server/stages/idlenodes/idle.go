// Package idlenodes publishes the nodes that could be emptied as IdleNode Recommendations.
package idlenodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/snug-dev/snug/aggregator/internal/core/packing"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/snapshot"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/problem"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// ruleName stands in where no RecommendationRule has the recommender IdleNode.
const ruleName = "snug-idle-nodes"

// The description names no pod and no number, so that it changes only when the verdict does.
const description = "By today's requests, this node can be emptied together with the other idle nodes. `snug nodes --current` shows where its pods would go."

// Run publishes once a period, and soon after the rules change, until ctx ends. It has around call each pass.
func Run(ctx context.Context, clients *kube.Clients, namespace string, selection func() Selection, backlog func() uint64,
	around func(pass func()), problems *problem.Tally, metrics prometheus.Registerer,
) {
	seconds := promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
		Name: "snug_aggregator_last_idle_nodes_duration_seconds", Help: "How long it last took to find and publish the idle nodes.",
	})
	// Listing every pod is the heaviest thing that the aggregator does. So it keeps clear of the start and of a
	// backlog of reports, and however short the period, it takes a tenth of the time at most.
	const retry, mostBacklog = 10 * time.Minute, 1000
	last := selection()
	due, rested := time.Now().Add(min(last.period(), retry)), time.Now()
	for tick := time.NewTicker(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now, began := selection(), time.Now()
		if began.Before(rested) || backlog() > mostBacklog || began.Before(due) && slices.Equal(now.Rules, last.Rules) {
			continue
		}
		wait := now.period()
		around(func() {
			if err := Publish(ctx, clients, namespace, now); err != nil && ctx.Err() == nil {
				problems.Note(problem.Write, fmt.Errorf("publish idle nodes: %w", err))
				wait = min(wait, retry)
			}
		})
		seconds.Set(time.Since(began).Seconds())
		last, due, rested = now, began.Add(wait), time.Now().Add(9*time.Since(began))
	}
}

// Publish plans by today's requests, and makes the IdleNode Recommendations in the namespace agree
// with the plan. It writes only what differs.
func Publish(ctx context.Context, clients *kube.Clients, namespace string, selection Selection) error {
	cluster, err := snapshot.Load(ctx, clients.Typed, nil)
	if err != nil {
		return fmt.Errorf("find idle nodes: %w", err)
	}
	rules := selection.apply(cluster)
	wanted := map[string]*v1alpha1.Recommendation{}
	for _, node := range cluster.Consolidate(packing.Options{Scoring: packing.DefaultScoring(), Current: true}).Nodes {
		if !node.Removable || node.Deleting {
			continue
		}
		rule := rules[node.Name]
		r := recommendationFor(node, selection.periodOf(rule))
		if wanted[r.Name] = r; rule != nil {
			r.Labels[v1alpha1.LabelRuleName] = workload.Shorten(rule.Name, validation.LabelValueMaxLength)
			r.Labels[v1alpha1.LabelRuleUID] = string(rule.UID)
		}
	}
	return reconcile(ctx, clients.Recommendations(namespace), wanted)
}

func reconcile(ctx context.Context, api *kube.RecommendationClient, wanted map[string]*v1alpha1.Recommendation) error {
	existing, err := api.List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelRuleRecommender + "=" + string(v1alpha1.TypeIdleNode)})
	if err != nil {
		return fmt.Errorf("list IdleNode Recommendations: %w", err)
	}
	// A Crane in the same namespace makes its names up at random.
	existing.Items = slices.DeleteFunc(existing.Items, func(r v1alpha1.Recommendation) bool {
		return r.Name != nameOf(r.Spec.TargetRef.Name) && r.Labels[v1alpha1.LabelRuleName] != ruleName
	})
	// Nodes are removable only as a set, so none is added while one of the old set is still there.
	found := map[string]*v1alpha1.Recommendation{}
	for i, object := range existing.Items {
		name := object.GetName()
		if wanted[name] != nil {
			found[name] = &existing.Items[i]
		} else if err := api.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete Recommendation %s: %w", name, err)
		}
	}
	var first error
	failed := 0
	for name, want := range wanted {
		if err := write(ctx, api, found[name], want); err != nil {
			if failed++; first == nil {
				first = fmt.Errorf("write Recommendation %s: %w", name, err)
			}
		}
	}
	if failed > 1 {
		return errors.Join(first, fmt.Errorf("%d more writes failed", failed-1))
	}
	return first
}

func write(ctx context.Context, api *kube.RecommendationClient, have, want *v1alpha1.Recommendation) error {
	if have == nil {
		want.Status.LastUpdateTime = new(metav1.Now())
		_, err := api.Create(ctx, want, metav1.CreateOptions{FieldManager: kube.FieldManager})
		return err
	}
	next := have.DeepCopy()
	delete(next.Labels, v1alpha1.LabelRuleUID)
	next.Labels, next.OwnerReferences = labels.Merge(next.Labels, want.Labels), want.OwnerReferences
	next.Spec, next.Status = want.Spec, want.Status
	next.Status.LastUpdateTime = have.Status.LastUpdateTime
	if equality.Semantic.DeepEqual(next, have) {
		return nil
	}
	next.Status.LastUpdateTime = new(metav1.Now())
	_, err := api.Update(ctx, next, metav1.UpdateOptions{FieldManager: kube.FieldManager})
	return err
}

func nameOf(node string) string { return workload.UniqueName("idlenode-", node, node) }

func recommendationFor(node packing.Node, period time.Duration) *v1alpha1.Recommendation {
	target := v1alpha1.ObjectRef{APIVersion: "v1", Kind: "Node", Name: node.Name}

	return &v1alpha1.Recommendation{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Recommendation"},
		ObjectMeta: metav1.ObjectMeta{
			Name: nameOf(node.Name),
			Labels: map[string]string{
				v1alpha1.LabelTargetKind:      target.Kind,
				v1alpha1.LabelTargetVersion:   target.APIVersion,
				v1alpha1.LabelTargetName:      workload.Shorten(node.Name, validation.LabelValueMaxLength),
				v1alpha1.LabelRuleName:        ruleName,
				v1alpha1.LabelRuleRecommender: string(v1alpha1.TypeIdleNode),
			},
			// It goes with its node, without waiting for the next period.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: target.APIVersion, Kind: target.Kind, Name: node.Name, UID: node.UID}},
		},
		Spec: v1alpha1.RecommendationSpec{
			TargetRef:    target,
			Type:         v1alpha1.TypeIdleNode,
			AdoptionType: v1alpha1.AdoptionStatus,
			CompletionStrategy: v1alpha1.CompletionStrategy{
				CompletionStrategyType: v1alpha1.CompletionPeriodical,
				PeriodSeconds:          new(int64(period / time.Second)),
			},
		},
		Status: v1alpha1.RecommendationStatus{Action: v1alpha1.ActionDelete, Description: description, TargetRef: target},
	}
}
