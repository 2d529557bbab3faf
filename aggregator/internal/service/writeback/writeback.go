// Package writeback writes planned resources into the files of a Git checkout that produce the workloads.
//
// It finds each workload's source by rendering all that the checkout deploys, finds each value's place by rendering
// with probes, and keeps a workload's edits only if a last render differs in just the intended fields.
package writeback

import (
	"cmp"
	"context"
	"os"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/pkg/unit"
)

// A Workload is a live object and what its pod template should have.
type Workload struct {
	// Object is the whole of it. Its labels and owner lead to its source, and the rest tells similar sources apart.
	Object *unstructured.Unstructured
	// Containers has containers and init containers by name, and Pod is the pod-level resources.
	Containers map[string]Resources
	Pod        Resources
	// Annotations and NodeSelector are set on the pod template.
	Annotations, NodeSelector map[string]string
	Scalers                   []Scaler
}

// Resources are what the template should say. An amount of zero leaves it as it is.
type Resources struct{ Requests, Limits unit.Resources }

// A Scaler is a HorizontalPodAutoscaler or a KEDA ScaledObject in the workload's namespace.
type Scaler struct {
	Kind, Name string
	Metrics    []Metric
}

// A Metric is a utilisation target that changes with the requests.
type Metric struct {
	// Resource is cpu or memory. Container is empty for the whole pod.
	Resource, Container string
	// From is the live percentage, and To the new one.
	From, To int
	// AverageValue is the equal target, which is written in the place of To where the source can hold it.
	AverageValue resource.Quantity
}

// Options may all be left out.
type Options struct {
	// Hints are the values of --source.
	Hints []Hint
	// Force overwrites a value that differs from the live one.
	Force bool
	// Helm is the program, helm by default.
	Helm string
	// KubeVersion and APIVersions are the cluster's, for charts that ask.
	KubeVersion string
	APIVersions []string
}

// A Position is a file, named from the top of the checkout, and a line in it.
type Position = checkout.Position

// A Problem is an error with a position, a cause and a remedy.
type Problem = checkout.Problem

// A Plan is what to write. Nothing is written until Write.
type Plan struct {
	// Results has one for each workload, in their order.
	Results []Result
	// Invalid names the files that are not valid YAML, and the comments for snug that it cannot read.
	Invalid []*Problem

	checkout *checkout.Checkout
	changes  checkout.Changes
}

// A Result is all of a workload's edits, or a refusal. With neither, the source already says what it should.
type Result struct {
	Edits    []Edit
	Refusal  *Problem
	Warnings []string
}

// An Edit is one changed value, at its line in the new file.
type Edit struct {
	Position
	// What is such as "app cpu request". Old is empty if the source had none.
	What, Old, New string
}

// Diff returns the changes as a unified diff, for git apply in the checkout's directory.
func (p *Plan) Diff() string { return p.checkout.Diff(p.changes) }

// Write replaces each changed file whole. It writes none if any has changed since Prepare read it.
func (p *Plan) Write() error { return p.checkout.Write(p.changes) }

// Prepare works out the edits of the checkout in dir. What stops one workload is in its Result, and the others go on.
func Prepare(ctx context.Context, dir string, workloads []Workload, options Options) (*Plan, error) {
	files, err := checkout.Open(dir)
	if err != nil {
		return nil, err
	}
	runner := &helm.Runner{Program: cmp.Or(options.Helm, "helm")}
	if options.KubeVersion != "" {
		runner.Flags = append(runner.Flags, "--kube-version="+options.KubeVersion)
	}
	for _, version := range options.APIVersions {
		runner.Flags = append(runner.Flags, "--api-versions="+version)
	}
	if runner.Scratch, err = os.MkdirTemp("", "snug-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(runner.Scratch)

	r := &run{ctx: ctx, Repo: source.Scan(files, runner), force: options.Force}
	if err := r.readHints(options.Hints); err != nil {
		return nil, err
	}
	plan := &Plan{Results: make([]Result, len(workloads)), checkout: files}
	for i, workload := range workloads {
		r.jobs = append(r.jobs, newJob(workload, &plan.Results[i]))
	}
	r.findSources()
	plan.changes, plan.Invalid = r.solve(), r.Invalid
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return plan, nil
}
