package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
)

// rules are the LimitRanges and HPAs of one namespace, or of all.
type rules struct {
	limitRanges map[string][]*corev1.LimitRange
	scalers     map[string]workload.Scalers
	// names has a Target with only the name of each HPA, whatever its metrics.
	names map[string]workload.Scalers
	// ownersOf asks about each object once.
	ownersOf func(workload.Ref) []workload.Ref
	// unread names the kinds that the user may not list.
	unread []string
}

func (r rules) of(w *workload.Workload) workload.Constraints {
	return workload.Constraints{LimitRanges: r.limitRanges[w.Namespace], Targets: r.scalers[w.Namespace].Of(w, r.ownersOf)}
}

func (r rules) hpasOf(w *workload.Workload) (names []string) {
	for _, t := range r.names[w.Namespace].Of(w, r.ownersOf) {
		names = append(names, t.HPA)
	}
	return names
}

func (c *Client) rules(ctx context.Context, namespace string) (rules, error) {
	r := rules{limitRanges: map[string][]*corev1.LimitRange{}, scalers: map[string]workload.Scalers{}, names: map[string]workload.Scalers{}}
	r.ownersOf = c.ownersOf(ctx)
	err := kube.Each(ctx, c.Typed.CoreV1().LimitRanges(namespace).List, "", func(limitRange *corev1.LimitRange) error {
		r.limitRanges[limitRange.Namespace] = append(r.limitRanges[limitRange.Namespace], limitRange)
		return nil
	})
	if err := optional(err, "LimitRanges", &r.unread); err != nil {
		return r, err
	}
	err = kube.Each(ctx, c.Typed.AutoscalingV2().HorizontalPodAutoscalers(namespace).List, "", func(hpa *autoscalingv2.HorizontalPodAutoscaler) error {
		if r.scalers[hpa.Namespace] == nil {
			r.scalers[hpa.Namespace], r.names[hpa.Namespace] = workload.Scalers{}, workload.Scalers{}
		}
		ref, targets := workload.TargetsOf(hpa)
		r.scalers[hpa.Namespace][ref] = append(r.scalers[hpa.Namespace][ref], targets...)
		r.names[hpa.Namespace][ref] = append(r.names[hpa.Namespace][ref], workload.Target{HPA: hpa.Name})
		return nil
	})
	err = optional(err, hpas, &r.unread)
	return r, err
}

// What a user may have no right to list, as warnings name it.
const hpas, nodes = "HPAs", "nodes"

func (c *Client) ownersOf(ctx context.Context) func(workload.Ref) []workload.Ref {
	known, ask := map[workload.Ref][]workload.Ref{}, owner.Ask(c.Metadata, c.Mapper)
	return func(ref workload.Ref) []workload.Ref {
		if _, asked := known[ref]; !asked {
			known[ref] = nil
			if parent, _ := ask(ctx, ref); parent != (workload.Ref{}) { // one that cannot be read is the top
				known[ref] = []workload.Ref{parent}
			}
		}
		return known[ref]
	}
}

// optional notes a list that the user has no right to. Any other failure is an error.
func optional(err error, what string, unread *[]string) error {
	switch {
	case apierrors.IsForbidden(err):
		*unread = append(*unread, what)
	case err != nil:
		return fmt.Errorf("list %s: %w", what, err)
	}
	return nil
}

// surroundings are the objects that bear on the workloads of one namespace, or of all.
type surroundings struct {
	rules
	recommendations map[workload.Ref]stored
	// many says that the Recommendations are a long list, of which only some are read.
	many bool
	// ignored are the namespaces that opt out, as far as the user may read them.
	ignored map[string]bool
	// onFargate asks only about workloads that have no advice for no other reason.
	onFargate func(workload.Ref) bool
	// quotas are read only for a change.
	quotas []corev1.ResourceQuota
	read   time.Time
}

func (c *Client) surroundings(
	ctx context.Context, namespace string, advice func(context.Context, string) (recommendations, error),
) (*surroundings, error) {
	around := &surroundings{read: time.Now(), ignored: map[string]bool{}, onFargate: c.onFargate(ctx, namespace)}
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) { around.rules, err = c.rules(ctx, namespace); return err })
	group.Go(func() (err error) { around.recommendations, err = advice(reading, namespace); return err })
	group.Go(func() error {
		note := func(n *corev1.Namespace) error {
			around.ignored[n.Name], _ = strconv.ParseBool(n.Annotations[ignoreKey])
			return nil
		}
		// These only explain a lack of advice, so a failure costs no more than that.
		if namespaces := c.Typed.CoreV1().Namespaces(); namespace == "" {
			_ = kube.Each(reading, namespaces.List, "", note)
		} else if n, err := namespaces.Get(reading, namespace, metav1.GetOptions{}); err == nil {
			return note(n)
		}
		return nil
	})
	return around, group.Wait()
}

// readQuotas keeps what earlier changes of the batch have reserved, which the quotas' status may not show yet.
func (c *Client) readQuotas(ctx context.Context, namespace string, around *surroundings, reserved []corev1.ResourceQuota) error {
	err := kube.Each(ctx, c.Typed.CoreV1().ResourceQuotas(namespace).List, "", func(quota *corev1.ResourceQuota) error {
		if i := slices.IndexFunc(reserved, func(q corev1.ResourceQuota) bool { return q.Name == quota.Name }); i >= 0 {
			used := corev1.ResourceList{}
			maps.Copy(used, quota.Status.Used)
			for name, amount := range reserved[i].Status.Used {
				if amount.Cmp(used[name]) > 0 {
					used[name] = amount
				}
			}
			quota.Status.Used = used
		}
		around.quotas = append(around.quotas, *quota)
		return nil
	})
	return optional(err, "ResourceQuotas", &around.unread)
}

// nodeList is the nodes that a pod could go to, reduced.
type nodeList struct {
	nodes  []corev1.Node
	unread []string
	// read is when they were listed, and took how long.
	read time.Time
	took time.Duration
}

func (c *Client) nodes(ctx context.Context) (*nodeList, error) {
	list, began := &nodeList{}, time.Now()
	err := kube.Each(ctx, c.Typed.CoreV1().Nodes().List, "", func(node *corev1.Node) error {
		if len(node.Status.Allocatable) == 0 {
			return nil // its kubelet has not said yet what it holds
		}
		list.nodes = append(list.nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels},
			Spec:       node.Spec,
			Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
		})
		return nil
	})
	list.read, list.took = time.Now(), time.Since(began)
	return list, optional(err, nodes, &list.unread)
}
