package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/kube"
)

// checkTimeout bounds each check, since the API server may be what is wrong.
const checkTimeout = 45 * time.Second

// Examination is what `snug doctor` has found out.
type Examination struct {
	Healthy   bool   `json:"healthy"`
	Installed bool   `json:"installed"`
	Namespace string `json:"namespace"`
	// Checks say in a few words what each check saw.
	Checks   []Check   `json:"checks"`
	Agents   []Node    `json:"agents,omitempty"`
	Findings []Finding `json:"findings"`

	clients *kube.Clients
	// agent is nil before an install.
	agent      *appsv1.DaemonSet
	aggregator func(namespace string) (*apiclient.Client, error)
	nodes      []metav1.PartialObjectMetadata
}

// Check is one thing that was looked at.
type Check struct {
	Name string `json:"name"`
	Saw  string `json:"saw"`
}

// Doctor changes nothing. With no namespace, it takes the one where snug is installed, or else "snug".
func Doctor(ctx context.Context, config *rest.Config, namespace string, aggregator func(namespace string) (*apiclient.Client, error)) (_ *Examination, err error) {
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{} // they are about the dry run's pod
	x := &Examination{Namespace: namespace, Findings: []Finding{}, aggregator: aggregator}
	if x.clients, err = kube.New(config); err != nil {
		return nil, err
	}
	if err := x.locate(ctx); err != nil {
		return nil, err
	}

	x.check(ctx, "Kubernetes", x.checkVersion)
	x.check(ctx, "Nodes", x.checkNodes)
	x.check(ctx, "Pod Security", x.checkAdmission)
	x.check(ctx, "Storage", x.checkStorage)
	x.check(ctx, "VPAs", x.checkVPAs)
	x.check(ctx, "Your rights", x.checkRights)
	if x.Installed {
		x.check(ctx, "Pods", x.checkPods)
		x.check(ctx, "Aggregator", x.checkAggregator)
	}
	x.Healthy = faultsFirst(x.Findings)
	return x, ctx.Err()
}

// locate finds the release by its agents.
func (x *Examination) locate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := x.clients.Typed.AppsV1().DaemonSets(x.Namespace).List(ctx, metav1.ListOptions{LabelSelector: snugLabel, FieldSelector: "metadata.name=snug-agent"})
	switch {
	case apierrors.IsForbidden(err) && x.Namespace == "":
		return fmt.Errorf("look for snug (name its namespace with -n): %w", err)
	case err != nil:
		return fmt.Errorf("look for snug: %w", err)
	case len(found.Items) > 1:
		return fmt.Errorf("snug is installed in %s and in %s: choose one with -n", found.Items[0].Namespace, found.Items[1].Namespace)
	case len(found.Items) == 1:
		x.Installed, x.agent, x.Namespace = true, &found.Items[0], found.Items[0].Namespace
	}
	x.Namespace = cmp.Or(x.Namespace, "snug")
	return nil
}

// check goes on after a failure. One for lack of a right says nothing against the cluster.
func (x *Examination) check(ctx context.Context, name string, check func(context.Context) (saw string, err error)) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	saw, err := check(ctx)
	if apierrors.IsForbidden(err) {
		saw = "not checked"
		x.find(false, name+" could not be checked: "+err.Error(), "Run this again as someone who has that right.")
	} else if err != nil {
		saw = "not checked"
		x.find(true, name+" could not be checked: "+err.Error(), "See whether the API server answers kubectl, and try again.")
	}
	x.Checks = append(x.Checks, Check{name, saw})
}

func (x *Examination) find(fault bool, what, remedy string) {
	if f := (Finding{fault, what, remedy}); !slices.Contains(x.Findings, f) {
		x.Findings = append(x.Findings, f)
	}
}
