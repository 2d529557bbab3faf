package apply

import (
	"context"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// rules are the LimitRanges and HPAs of one namespace, or of all.
type rules struct {
	limitRanges map[string][]*corev1.LimitRange
	targets     map[workload.Ref][]workload.Target
	// unread names the kinds that the user may not list.
	unread []string
}

func (r rules) of(ref workload.Ref) workload.Constraints {
	return workload.Constraints{LimitRanges: r.limitRanges[ref.Namespace], Targets: r.targets[ref]}
}

func (c *Client) rules(ctx context.Context, namespace string) (rules, error) {
	r := rules{limitRanges: map[string][]*corev1.LimitRange{}, targets: map[workload.Ref][]workload.Target{}}
	err := kube.Each(ctx, c.Typed.CoreV1().LimitRanges(namespace).List, "", func(limitRange *corev1.LimitRange) error {
		r.limitRanges[limitRange.Namespace] = append(r.limitRanges[limitRange.Namespace], limitRange)
		return nil
	})
	if err := optional(err, "LimitRanges", &r.unread); err != nil {
		return r, err
	}
	err = kube.Each(ctx, c.Typed.AutoscalingV2().HorizontalPodAutoscalers(namespace).List, "", func(hpa *autoscalingv2.HorizontalPodAutoscaler) error {
		ref, targets := workload.TargetsOf(hpa)
		r.targets[ref] = append(r.targets[ref], targets...)
		return nil
	})
	err = optional(err, "HPAs", &r.unread)
	return r, err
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
