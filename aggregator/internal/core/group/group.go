// Package group says whose a workload is: its namespace's, or the team's that a label names.
package group

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Labels are those of a workload and of its namespace.
type Labels struct{ Workload, Namespace workload.LabelSet }

// NoLabels takes the place of the zero value, which cannot be read.
var NoLabels = Labels{workload.NewLabelSet(nil), workload.NewLabelSet(nil)}

// Get returns the workload's label, else its namespace's. An empty value counts as none.
func (l Labels) Get(key string) string { return cmp.Or(l.Workload.Get(key), l.Namespace.Get(key)) }

// By is a way to group workloads, as the user writes it: "namespace" or "label:KEY". The zero value is none.
type By string

// Namespace groups by namespace.
const Namespace By = "namespace"

// Parse takes "" for no grouping.
func Parse(text string) (By, error) {
	if key, found := strings.CutPrefix(text, "label:"); found {
		return By(text), CheckKey(key)
	}
	if by := By(text); by == "" || by == Namespace {
		return by, nil
	}
	return "", fmt.Errorf("cannot group by %q: want namespace or label:KEY, such as label:team", text)
}

// CheckKey refuses what no label can be named.
func CheckKey(key string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%q is no label's key, such as team or app.kubernetes.io/part-of", key)
	}
	return nil
}

// Key is the label's key, or "" for any other grouping.
func (b By) Key() string {
	_, key, _ := strings.Cut(string(b), ":")
	return key
}

// Of names a workload's group. The unlabelled have the name "".
func (b By) Of(ref workload.Ref, labels Labels) string {
	if b == Namespace {
		return ref.Namespace
	}
	return labels.Get(b.Key())
}
