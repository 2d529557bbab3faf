package packing

import (
	"encoding/json"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// nodeRules are the rules of a pod that depend on a node's labels, taints and operating system alone.
type nodeRules struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	os          string // that of its node today, since few pods name theirs
}

// verdict is what nodeRules say of a node.
type verdict uint8

const (
	unselected  verdict = 1 << iota // the node selector or affinity does not match
	tainted                         // by NoSchedule or NoExecute
	evicting                        // by a NoExecute taint that is tolerated only for a time
	otherOS                         // its images would not start there
	discouraged                     // by PreferNoSchedule
)

func (c *Cluster) nodeRulesOf(p *corev1.Pod, os string) *nodeRules {
	var required *corev1.NodeSelector
	if a := p.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		required = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	key := identity(p.Spec.NodeSelector, required, p.Spec.Tolerations) + os
	if c.nodeRules[key] == nil {
		c.nodeRules[key] = &nodeRules{nodeaffinity.GetRequiredNodeAffinity(p), p.Spec.Tolerations, os}
	}
	return c.nodeRules[key]
}

// identity returns the same string for equal API values.
func identity(values ...any) string {
	text, err := json.Marshal(values)
	if err != nil {
		panic(err) // API types always encode.
	}
	return string(text)
}

func (r *nodeRules) judge(n *node) verdict {
	var v verdict
	if matches, err := r.affinity.Match(n.object); !matches || err != nil {
		v |= unselected
	}
	if n.os != r.os {
		v |= otherOS
	}
	for i := range n.object.Spec.Taints {
		v |= r.judgeTaint(&n.object.Spec.Taints[i])
	}
	return v
}

func (r *nodeRules) judgeTaint(taint *corev1.Taint) verdict {
	// The first toleration that matches decides how long a pod may stay.
	i := slices.IndexFunc(r.tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(logr.Discard(), taint, true) // a pod has Lt or Gt only where the cluster allows them
	})
	switch {
	case i < 0 && taint.Effect == corev1.TaintEffectPreferNoSchedule:
		return discouraged
	case i < 0:
		return tainted
	case taint.Effect == corev1.TaintEffectNoExecute && r.tolerations[i].TolerationSeconds != nil:
		return evicting
	}
	return 0
}

// firstTaint names the first of the node's taints that earns the verdict.
func (r *nodeRules) firstTaint(n *corev1.Node, v verdict) string {
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; r.judgeTaint(taint) == v {
			return taint.ToString()
		}
	}
	return ""
}
