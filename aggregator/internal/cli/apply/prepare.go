package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

var (
	// ErrNoAdvice is the error of preparing a workload that has none.
	ErrNoAdvice = errors.New("no advice")
	// ErrNothingToUndo is the error of undoing a workload that has no record of a change.
	ErrNothingToUndo = errors.New("nothing to undo: it has no annotation " + previousKey)
)

// Options are the user's choices.
type Options struct {
	// Force passes the refusals that are plan.Forceable.
	Force bool
	// RaiseOnly leaves out whatever the advice would lower.
	RaiseOnly bool
	// Undo goes back to the values from before the last change, in place of applying advice.
	Undo bool
	// NodeSelector has labels to add to the pods' node selector.
	NodeSelector map[string]string
	// ForSource says that the change goes to the workload's source as a patch, so no reconciler will revert it.
	ForSource bool
}

// Validate checks what the user typed. Prepare does so too.
func (o Options) Validate() error {
	return metav1validation.ValidateLabels(o.NodeSelector, field.NewPath("nodeSelector")).ToAggregate()
}

// Change is a checked plan for one workload, ready to show and to commit.
type Change struct {
	Item Item
	// Plan has the diff and all the warnings.
	Plan plan.Plan
	// Selector is the pods' node selector before the change.
	Selector map[string]string

	object *unstructured.Unstructured
	undo   bool
	passed bool
}

// Batch prepares several workloads, reading their surroundings once and sharing each quota among them.
// It is for one goroutine and one command.
type Batch struct {
	client     *Client
	options    Options
	namespaces map[string]*surroundings
	nodes      []corev1.Node
	nodesRead  bool
	unread     []string
}

// surroundings are the objects of one namespace that bear on its workloads.
type surroundings struct {
	rules
	quotas          []corev1.ResourceQuota
	recommendations map[workload.Ref]stored
}

// Batch starts a batch.
func (c *Client) Batch(options Options) *Batch {
	return &Batch{client: c, options: options, namespaces: map[string]*surroundings{}}
}

// Prepare plans the change of one workload, and changes nothing. Beside a *plan.Refusal, the Change shows what was refused.
func (c *Client) Prepare(ctx context.Context, ref workload.Ref, options Options) (*Change, error) {
	return c.Batch(options).Prepare(ctx, ref)
}

// Prepare is Client.Prepare within the batch.
func (b *Batch) Prepare(ctx context.Context, ref workload.Ref) (*Change, error) {
	if err := b.options.Validate(); err != nil {
		return nil, err
	}
	item, object, err := b.item(ctx, ref)
	switch {
	case err != nil:
		return nil, err
	case b.options.Undo && !item.Undoable:
		return nil, ErrNothingToUndo
	case !b.options.Undo && item.NoAdvice != "":
		return nil, fmt.Errorf("%w: %s", ErrNoAdvice, item.NoAdvice)
	}
	spec, _, err := workload.PodSpec(object)
	if err != nil {
		return nil, err
	}
	if err := b.readNodes(ctx); err != nil {
		return nil, err
	}

	around := b.namespaces[ref.Namespace]
	rollout, notes := rolloutOf(object, item.Workload)
	site := &plan.Cluster{Spec: spec, NodeSelector: b.options.NodeSelector, Nodes: b.nodes, Quotas: around.quotas, Rollout: rollout}
	options := plan.Options{Force: b.options.Force, RaiseOnly: b.options.RaiseOnly, Cluster: site}
	change := &Change{Item: item, Selector: spec.NodeSelector, object: object, undo: b.options.Undo}
	if b.options.Undo {
		change.Plan, err = planUndo(item.Workload, around.of(ref), options)
	} else {
		change.Plan, err = plan.Make(item.Workload, item.Advice, around.of(ref), options)
	}
	if err != nil || !change.Plan.Changed() {
		change.passed = err == nil
		return change, err
	}

	if unread := slices.Concat(around.unread, b.unread); len(unread) > 0 {
		notes = append(notes, "not checked against "+strings.Join(unread, ", ")+": you may not list them")
	}
	if !b.options.ForSource {
		switch release := item.Annotations["meta.helm.sh/release-name"]; {
		case item.ManagedBy != "" && !b.options.Force:
			reason := item.ManagedBy + " manages it and would revert the change; put the output of `snug apply -o patch` in its source"
			return change, &plan.Refusal{Reason: reason, Forceable: true}
		case item.ManagedBy != "":
			notes = append(notes, "forced: "+item.ManagedBy+" manages it, and may revert the change")
		case release != "":
			notes = append(notes, "put the new values in Helm release "+release+" too, or its next upgrade will undo them or conflict")
		}
	}
	change.Plan.Warnings = append(change.Plan.Warnings, notes...)
	change.Plan.Reserve(around.quotas)
	change.passed = true
	return change, nil
}

// Get is Client.Get within the batch.
func (b *Batch) Get(ctx context.Context, ref workload.Ref) (Item, error) {
	item, _, err := b.item(ctx, ref)
	return item, err
}

func (b *Batch) item(ctx context.Context, ref workload.Ref) (Item, *unstructured.Unstructured, error) {
	object, err := b.client.object(ctx, ref)
	if err != nil {
		return Item{}, nil, err
	}
	around, found := b.namespaces[ref.Namespace]
	if !found {
		if around, err = b.client.surroundings(ctx, ref.Namespace); err != nil {
			return Item{}, nil, err
		}
		b.namespaces[ref.Namespace] = around
	}
	item, err := newItem(object, around.recommendations[ref], around.rules, time.Now())
	return item, object, err
}

func (c *Client) surroundings(ctx context.Context, namespace string) (*surroundings, error) {
	rules, err := c.rules(ctx, namespace)
	if err != nil {
		return nil, err
	}
	around := &surroundings{rules: rules}
	if around.recommendations, err = c.recommendations(ctx, namespace); err != nil {
		return nil, err
	}
	err = kube.Each(ctx, c.Typed.CoreV1().ResourceQuotas(namespace).List, "", func(quota *corev1.ResourceQuota) error {
		around.quotas = append(around.quotas, *quota)
		return nil
	})
	return around, optional(err, "ResourceQuotas", &around.unread)
}

func (b *Batch) readNodes(ctx context.Context) error {
	if b.nodesRead {
		return nil
	}
	var nodes []corev1.Node
	err := kube.Each(ctx, b.client.Typed.CoreV1().Nodes().List, "", func(node *corev1.Node) error {
		if len(node.Status.Allocatable) == 0 {
			return nil // its kubelet has not said yet what it holds
		}
		nodes = append(nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels},
			Spec:       node.Spec,
			Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
		})
		return nil
	})
	if err := optional(err, "nodes", &b.unread); err != nil {
		return err
	}
	b.nodes, b.nodesRead = nodes, true
	return nil
}
