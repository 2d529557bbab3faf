// Package install finds snug in a cluster, for a command that needs no aggregator to be running.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/pkg/podgroup"
)

// usualNamespace is where the manual installs snug.
const usualNamespace = "snug"

// ErrElsewhere says that the namespace that the user named is not snug's.
var ErrElsewhere = errors.New("snug is installed in another namespace")

// Install is where snug is installed.
type Install struct {
	Namespace string
	// Found says that an aggregator's Deployment was seen there. Otherwise the namespace is as the user named it.
	Found bool
	args  []string
}

// Locate refuses a named namespace if snug is in another, since a pause that is written there would stop nothing.
func Locate(ctx context.Context, clients *kube.Clients, named string) (Install, error) {
	list := func(namespace string) (*appsv1.DeploymentList, error) {
		return clients.Typed.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/name=snug", FieldSelector: "metadata.name=snug-aggregator", ResourceVersion: "0",
		})
	}
	assumed := Install{Namespace: cmp.Or(named, usualNamespace)}
	found, err := list("")
	if apierrors.IsForbidden(err) {
		if found, err = list(assumed.Namespace); apierrors.IsForbidden(err) {
			return assumed, nil
		}
	}
	if err != nil {
		return assumed, fmt.Errorf("look for snug: %w", err)
	}
	var namespaces []string
	for _, d := range found.Items {
		if d.Namespace == named || named == "" && len(found.Items) == 1 {
			return Install{Namespace: d.Namespace, Found: true, args: d.Spec.Template.Spec.Containers[0].Args}, nil
		}
		namespaces = append(namespaces, d.Namespace)
	}
	switch {
	case len(namespaces) == 0:
		return assumed, nil
	case named == "":
		return assumed, fmt.Errorf("snug is installed in the namespaces %s: choose one with --aggregator-namespace", format.Some(namespaces))
	}
	return assumed, fmt.Errorf("%w: %s, and not %s", ErrElsewhere, format.Some(namespaces), named)
}

// Flag returns each value that the aggregator has for one.
func (i Install) Flag(name string) (values []string) {
	for at, arg := range i.args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			values = append(values, value)
		} else if at > 0 && i.args[at-1] == name {
			values = append(values, arg)
		}
	}
	return values
}

// PodGroups are the chart's own rules. There are none for a user who may not read the aggregator's Deployment.
func PodGroups(ctx context.Context, clients *kube.Clients) (rules podgroup.Rules) {
	found, _ := Locate(ctx, clients, "")
	for _, text := range found.Flag("--pod-group") {
		_ = rules.Set(text) // the aggregator refuses a bad one
	}
	return rules
}
