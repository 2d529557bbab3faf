package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// Analytics is an Analytics object or a RecommendationRule, read.
type Analytics struct {
	*v1alpha1.Analytics
	// Rule is set for a RecommendationRule. The Analytics then has only its name, UID and last good spec.
	Rule *Rule
	// Invalid says what is wrong with the spec. The last good selectors and policy hold meanwhile.
	Invalid error
	// Unsupported says that snug offers nothing of its type, so that it selects nothing.
	Unsupported error

	selectors []selector
	settings  *settings
	// period stands in for the default only, so that a period in the ConfigMap is not undone by housekeeper-default's.
	period policy.Layer
}

type selector struct {
	v1alpha1.ResourceSelector
	labels labels.Selector
}

// How closely a selector names a workload. The closest wins.
const (
	noMatch = iota
	byKind
	byLabels
	byName
)

func (s selector) match(w workload.Ref, has labels.Labels) int {
	anyKind := s.Kind == "*"
	switch {
	case !anyKind && s.Kind != w.Kind,
		!anyKind && s.APIVersion != "" && schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).Group != w.Group,
		s.Name != "" && s.Name != w.Name,
		!s.labels.Matches(has):
		return noMatch
	case s.Name != "":
		return byName
	case !s.labels.Empty():
		return byLabels
	}
	return byKind
}

// analyticsFor prefers the workload's own namespace, and then the closest selector. Between equals, a RecommendationRule
// that names the namespace goes before one for any, which goes before an Analytics in snug's namespace. Then the first name wins.
func (c *Catalog) analyticsFor(w workload.Ref, has labels.Labels) (winner *Analytics) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	best := noMatch
	consider := func(namespace string, covers func(*Analytics) bool) {
		for _, a := range c.analytics[namespace] {
			for _, s := range a.selectors {
				if closeness := s.match(w, has); closeness > best && covers(a) {
					winner, best = a, closeness
				}
			}
		}
	}
	always := func(*Analytics) bool { return true }
	if w.Namespace != c.config.Namespace {
		if consider(w.Namespace, always); winner != nil {
			return winner
		}
	}
	consider("", func(a *Analytics) bool { return slices.Contains(a.Rule.namespaces.MatchNames, w.Namespace) })
	consider("", func(a *Analytics) bool { return a.Rule.namespaces.Any })
	consider(c.config.Namespace, always)
	return winner
}

// AllAnalytics returns every Analytics and RecommendationRule.
func (c *Catalog) AllAnalytics() []*Analytics {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Concat(slices.Collect(maps.Values(c.analytics))...)
}

func (c *Catalog) followAnalytics() {
	var all *informer.Informer[Analytics]
	all = informer.New("analytics", informer.From(c.clients.Analytics("")),
		func(object *v1alpha1.Analytics) *Analytics {

			return c.readAnalytics(object, all.Get(object.Namespace, object.Name))
		},
		func(name informer.Name, before, after *Analytics) {
			c.index(name, after)
			if after != nil && sameSpec(before, after.Analytics) {
				return
			}
			if name.Namespace == c.config.Namespace {
				name.Namespace = ""
			}
			c.changedIn(name.Namespace)
		})
	c.sources = append(c.sources, all)
	c.followRules()
}

// index takes nil for one that is gone.
func (c *Catalog) index(name informer.Name, a *Analytics) {
	var now []*Analytics
	if a != nil {
		now = append(now, a)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	replace(c.analytics, name.Namespace, name.Name, now, func(a *Analytics) string { return a.Name })
}

func sameSpec(before *Analytics, object *v1alpha1.Analytics) bool {
	return before != nil && before.UID == object.UID && reflect.DeepEqual(before.Spec, object.Spec)
}

func (c *Catalog) readAnalytics(object *v1alpha1.Analytics, before *Analytics) *Analytics {
	a := *cmp.Or(before, &Analytics{})
	a.Analytics = object
	if sameSpec(before, object) {
		return &a
	}
	holder := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "Analytics", Namespace: object.Namespace, Name: object.Name, UID: object.UID,
	}
	if a.Unsupported = nil; object.Spec.Type != v1alpha1.TypeResource {
		err := fmt.Errorf("snug makes no recommendations of type %.32q, so this Analytics does nothing: the type that it serves is Resource", object.Spec.Type)
		c.events.Send(holder, event.Unsupported, "%s.", err)
		return &Analytics{Analytics: object, Unsupported: err}
	}
	selectors, period, err := readSpec(object.Spec, "periodSeconds")
	if err == nil {
		a.selectors, a.period = selectors, period
	} else {
		c.config.Invalid(fmt.Errorf("spec of Analytics %s/%s: %w", object.Namespace, object.Name, err))
		c.events.Send(holder, event.InvalidPolicy, "%v. The last good selectors stay in force.", err)
	}
	a.Invalid = err
	if a.settings = c.read(holder, object.Spec.Config, policy.Parse, a.settings); a.settings != nil {
		a.Invalid = errors.Join(err, a.settings.err)
	}
	return &a
}

func readSpec(spec v1alpha1.AnalyticsSpec, periodField string) (selectors []selector, period policy.Layer, err error) {
	for i, s := range spec.ResourceSelectors {
		matcher, err := metav1.LabelSelectorAsSelector(cmp.Or(s.LabelSelector, &metav1.LabelSelector{}))
		if err != nil {
			return nil, period, fmt.Errorf("resourceSelectors[%d].labelSelector: %w", i, err)
		}
		selectors = append(selectors, selector{s, matcher})
	}
	if seconds := spec.CompletionStrategy.PeriodSeconds; seconds != nil && *seconds > 0 {
		if period, _, err = policy.Parse(map[string]string{"period": fmt.Sprintf("%ds", *seconds)}); err != nil {
			return nil, period, fmt.Errorf("%s: %w", periodField, err)
		}
	}
	return selectors, period, nil
}
