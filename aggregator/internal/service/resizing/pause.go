// Package resizing is the user's side of the modes rescue and auto: seeing what they would do, stopping them, and taking
// back what they did. It works with the user's own rights and needs no aggregator. Package target decides every size.
package resizing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/pause"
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

// flag returns each value that the aggregator has for one.
func (i Install) flag(name string) (values []string) {
	for at, arg := range i.args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			values = append(values, value)
		} else if at > 0 && i.args[at-1] == name {
			values = append(values, arg)
		}
	}
	return values
}

// Pause turns the switch on, in the user's name where the API server tells it.
func Pause(ctx context.Context, clients *kube.Clients, install Install, restore bool) error {
	p := target.Pause{Restore: restore}
	if self, err := clients.Typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		p.By = self.Status.UserInfo.Username
	}
	return pause.Set(ctx, clients.Typed, install.Namespace, p)
}

// Resume turns the switch off, and says whether it was on.
func Resume(ctx context.Context, clients *kube.Clients, install Install) (wasOn bool, err error) {
	was, err := pause.Read(ctx, clients.Typed, install.Namespace)
	if err != nil || !was.On {
		return false, err
	}
	return true, pause.Clear(ctx, clients.Typed, install.Namespace)
}

// PauseOf is for showing, and is off where the user may not read the switch. The advice of each resized workload tells of
// a pause too, but only while the aggregator runs.
func PauseOf(ctx context.Context, clients *kube.Clients, namespace string) target.Pause {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	install, err := Locate(ctx, clients, namespace)
	if err != nil {
		return target.Pause{}
	}
	p, _ := pause.Read(ctx, clients.Typed, install.Namespace)
	return p
}
