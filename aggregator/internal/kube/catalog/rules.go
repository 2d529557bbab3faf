package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// A RecommendationRule is read into an Analytics with no namespace, so that the later stages need know of only one kind.

// Rule is what a RecommendationRule has beyond an Analytics.
type Rule struct {
	*v1alpha1.RecommendationRule
	// Unsupported are the recommenders that snug does not have.
	Unsupported []string
	// IdleNodes is nil without that recommender.
	IdleNodes *IdleNodeRule

	// namespaces are those of the workloads that it selects. They are none without the recommender Resource.
	namespaces v1alpha1.NamespaceSelector
}

// UnsupportedRecommender says, for people, that snug does not have a recommender.
func UnsupportedRecommender(name string) string {
	return fmt.Sprintf("snug does not run the recommender %.32q: those that it has are Resource and IdleNode.", name)
}

// IdleNodeRules returns those of all RecommendationRules, by name. Each is the same pointer until its rule's spec changes.
func (c *Catalog) IdleNodeRules() (rules []*IdleNodeRule) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, a := range c.analytics[""] {
		if a.Rule.IdleNodes != nil {
			rules = append(rules, a.Rule.IdleNodes)
		}
	}
	return rules
}

// followRules does without the CRD, which an upgrade by Helm does not install, and notices when it comes.
func (c *Catalog) followRules() {
	var once sync.Once
	source := informer.Optional(informer.From(c.clients.RecommendationRules()), func(err error) {
		once.Do(func() { c.log.Info("RecommendationRules select nothing until they can be listed", "error", err) })
	})
	var all *informer.Informer[Analytics]
	all = informer.New("recommendationrules", source,
		func(object *v1alpha1.RecommendationRule) *Analytics {
			return c.readRule(object, all.Get("", object.Name))
		},
		func(name informer.Name, before, after *Analytics) {
			c.index(name, after)
			if after == nil || !sameRule(before, after.Rule.RecommendationRule) {
				c.changedIn("")
			}
		})
	c.sources = append(c.sources, all)
}

func sameRule(before *Analytics, object *v1alpha1.RecommendationRule) bool {
	return before != nil && before.UID == object.UID && reflect.DeepEqual(before.Rule.Spec, object.Spec)
}

func (c *Catalog) readRule(object *v1alpha1.RecommendationRule, before *Analytics) *Analytics {
	a := Analytics{Analytics: &v1alpha1.Analytics{}, Rule: &Rule{}}
	if before != nil && before.UID == object.UID {
		a = *before
	}
	a.Rule = new(*a.Rule)
	if a.Rule.RecommendationRule = object; sameRule(before, object) {
		return &a
	}
	holder := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RecommendationRule", Name: object.Name, UID: object.UID}
	a.Analytics = &v1alpha1.Analytics{Spec: a.Spec}
	a.Name, a.UID = object.Name, object.UID

	var resource, idleNode *v1alpha1.Recommender
	a.Rule.Unsupported = nil
	for i, r := range object.Spec.Recommenders {
		switch v1alpha1.AnalysisType(r.Name) {
		case v1alpha1.TypeResource:
			resource = &object.Spec.Recommenders[i]
		case v1alpha1.TypeIdleNode:
			idleNode = &object.Spec.Recommenders[i]
		default:
			a.Rule.Unsupported = append(a.Rule.Unsupported, r.Name)
			c.events.Send(holder, event.Unsupported, "%s", UnsupportedRecommender(r.Name))
		}
	}

	notes, err := a.readRuleSpec(object, resource != nil, idleNode)
	if len(notes) > 0 {
		c.events.Send(holder, event.PolicyNote, "%s", strings.Join(notes, "; "))
	}
	if a.Invalid = err; err != nil {
		c.config.Invalid(fmt.Errorf("spec of RecommendationRule %s: %w", object.Name, err))
		c.events.Send(holder, event.InvalidPolicy, "%v. The last good selectors stay in force.", err)
	}
	if a.settings = c.read(holder, cmp.Or(resource, &v1alpha1.Recommender{}).Config, policy.Parse, a.settings); a.settings != nil {
		a.Invalid = errors.Join(err, a.settings.err)
	}
	return &a
}

// readRuleSpec changes nothing if there is a mistake.
func (a *Analytics) readRuleSpec(object *v1alpha1.RecommendationRule, resource bool, idleNode *v1alpha1.Recommender) (notes []string, err error) {
	spec := v1alpha1.AnalyticsSpec{Type: v1alpha1.TypeResource, ResourceSelectors: object.Spec.ResourceSelectors}
	spec.CompletionStrategy.CompletionStrategyType = v1alpha1.CompletionOnce
	var interval time.Duration
	if text := strings.TrimSpace(object.Spec.RunInterval); text != "" {
		if interval, err = time.ParseDuration(text); err != nil || interval <= 0 {
			return nil, fmt.Errorf("runInterval is %.32q, and not a time such as 24h or 30m", text)
		}
		spec.CompletionStrategy = v1alpha1.CompletionStrategy{
			CompletionStrategyType: v1alpha1.CompletionPeriodical, PeriodSeconds: new(int64(math.Ceil(interval.Seconds()))),
		}
	}
	selectors, period, err := readSpec(spec, "runInterval")
	if err != nil {
		return nil, err
	}
	var idle *IdleNodeRule
	if idleNode != nil {
		idle = &IdleNodeRule{Name: object.Name, UID: object.UID, Interval: interval, selectors: selectors}
		if notes, err = idle.readConfig(idleNode.Config); err != nil {
			return nil, err
		}
	}
	a.Spec, a.selectors, a.period, a.Rule.IdleNodes, a.Rule.namespaces = spec, selectors, period, idle, v1alpha1.NamespaceSelector{}
	if resource {
		a.Rule.namespaces = object.Spec.NamespaceSelector
		if !a.Rule.namespaces.Any && len(a.Rule.namespaces.MatchNames) == 0 {
			notes = append(notes, "namespaceSelector has neither any nor matchNames, so no workload is selected")
		}
	}
	return notes, nil
}
