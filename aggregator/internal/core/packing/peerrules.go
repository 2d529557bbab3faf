package packing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// peerRules are the rules of a pod that depend on where other pods are.
type peerRules struct {
	affinity     []*term
	antiAffinity []*term
	spread       []*spread
	invalid      string // why they cannot be judged, if so; completes "pod NAME ..."
}

// A term selects pods, and names the node label by which they are near or apart.
type term struct {
	namespaces  []string
	selector    labels.Selector
	topologyKey string
}

type spread struct {
	term
	maxSkew    int
	minDomains int
	// Nodes with any of these verdicts are in no domain.
	excluding verdict
}

var noPeerRules = &peerRules{}

func (t *term) matches(p *pod) bool {
	return t.selector.Matches(p.labels) && slices.Contains(t.namespaces, p.namespace)
}

func (c *Cluster) peerRulesOf(p *corev1.Pod) *peerRules {
	var near, apart []corev1.PodAffinityTerm
	if a := p.Spec.Affinity; a != nil && a.PodAffinity != nil {
		near = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := p.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		apart = a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	spreads := requiredSpreads(p)
	if len(near)+len(apart)+len(spreads) == 0 {
		return noPeerRules
	}

	key := identity(p.Namespace, near, apart, spreads)
	if known := c.peerRules[key]; known != nil {
		return known
	}
	r := &peerRules{}
	for i := range near {
		r.affinity = append(r.affinity, c.affinityTerm(r, p.Namespace, &near[i]))
	}
	for i := range apart {
		r.antiAffinity = append(r.antiAffinity, c.affinityTerm(r, p.Namespace, &apart[i]))
	}
	for i := range spreads {
		r.spread = append(r.spread, newSpread(r, p.Namespace, &spreads[i]))
	}
	c.peerRules[key] = r
	return r
}

// requiredSpreads returns the constraints that can refuse a node, with matchLabelKeys resolved.
// The API server does that for pod affinity, but for these only from Kubernetes 1.34.
func requiredSpreads(p *corev1.Pod) []corev1.TopologySpreadConstraint {
	var required []corev1.TopologySpreadConstraint
	for _, s := range p.Spec.TopologySpreadConstraints {
		if s.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		s.LabelSelector = s.LabelSelector.DeepCopy()
		for _, key := range s.MatchLabelKeys {
			if value, ok := p.Labels[key]; ok && s.LabelSelector != nil {
				s.LabelSelector.MatchExpressions = append(s.LabelSelector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
			}
		}
		required = append(required, s)
	}
	return required
}

func (c *Cluster) affinityTerm(r *peerRules, namespace string, t *corev1.PodAffinityTerm) *term {
	namespaces := slices.Clone(t.Namespaces)
	if t.NamespaceSelector != nil {
		if len(c.namespaces) == 0 {
			r.invalid = "selects pods by their namespaces' labels, which could not be read"
		}
		selector := r.parse(t.NamespaceSelector)
		for name, set := range c.namespaces {
			if selector.Matches(set) {
				namespaces = append(namespaces, name)
			}
		}
	} else if len(namespaces) == 0 {
		namespaces = []string{namespace}
	}
	slices.Sort(namespaces)
	return &term{slices.Compact(namespaces), r.parse(t.LabelSelector), t.TopologyKey}
}

func newSpread(r *peerRules, namespace string, c *corev1.TopologySpreadConstraint) *spread {
	s := &spread{
		term:    term{[]string{namespace}, r.parse(c.LabelSelector), c.TopologyKey},
		maxSkew: int(c.MaxSkew),
	}
	if s.selector.Empty() {
		s.selector = labels.Nothing() // The scheduler counts no pods for an empty selector.
	}
	if c.MinDomains != nil {
		s.minDomains = int(*c.MinDomains)
	}
	if c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor {
		s.excluding |= unselected
	}
	if c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor {
		s.excluding |= tainted
	}
	return s
}

func (r *peerRules) parse(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		r.invalid = "has a selector that snug cannot judge: " + err.Error()
		return labels.Nothing()
	}
	return selector
}

// podIndex finds a term's pods without looking at all of them.
type podIndex struct {
	byNamespace map[string][]*simPod
	byLabel     map[string][]*simPod // by "key=value", for the labels that some term asks for
}

func newPodIndex(pods []simPod, terms []*term) podIndex {
	index := podIndex{byNamespace: map[string][]*simPod{}, byLabel: map[string][]*simPod{}}
	for _, t := range terms {
		for _, pair := range t.requiredLabels() {
			index.byLabel[pair] = nil
		}
	}
	for i := range pods {
		m := &pods[i]
		index.byNamespace[m.namespace] = append(index.byNamespace[m.namespace], m)
		for pair := range m.labels.Pairs() {
			if list, wanted := index.byLabel[pair]; wanted {
				index.byLabel[pair] = append(list, m)
			}
		}
	}
	return index
}

func (t *term) requiredLabels() []string {
	var pairs []string
	requirements, _ := t.selector.Requirements()
	for i := range requirements {
		r := &requirements[i]
		if values := r.ValuesUnsorted(); len(values) == 1 && (r.Operator() == selection.Equals || r.Operator() == selection.In) {
			pairs = append(pairs, r.Key()+"="+values[0])
		}
	}
	return pairs
}

func (index podIndex) find(t *term) []*simPod {
	var lists [][]*simPod
	fewest := 0
	for _, namespace := range t.namespaces {
		lists = append(lists, index.byNamespace[namespace])
		fewest += len(index.byNamespace[namespace])
	}
	for _, pair := range t.requiredLabels() {
		if list := index.byLabel[pair]; len(list) < fewest {
			lists, fewest = [][]*simPod{list}, len(list)
		}
	}
	var found []*simPod
	for _, list := range lists {
		for _, m := range list {
			if t.matches(m.pod) {
				found = append(found, m)
			}
		}
	}
	return found
}
