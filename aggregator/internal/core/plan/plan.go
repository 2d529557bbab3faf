// Package plan turns advice into a change that leaves a workload no worse off, or says why there is none.
// It is pure, and the only planner: the CLI, the dashboard, recommendedInfo and in-place resizing all use it.
package plan

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

// Options are the caller's choices. The zero value plans a change of the template.
type Options struct {
	// Force passes the refusals that are Forceable, with a warning.
	Force bool
	// RaiseOnly leaves out whatever the advice would lower.
	RaiseOnly bool
	// InPlace plans for the resize subresource, which changes no plain init container and no QoS class.
	InPlace bool
	// KeepMemoryLimits lowers no memory limit, which resizing cannot do before Kubernetes 1.34.
	KeepMemoryLimits bool
	// Cluster adds the checks of quotas and nodes, for callers that can read them.
	Cluster *Cluster
}

// Plan is a change of one workload.
type Plan struct {
	// Containers are all those of the template, in its order.
	Containers []Container `json:"containers"`
	// Before and After are a whole pod's, as the scheduler and quotas count them.
	Before workload.Requirements `json:"before"`
	After  workload.Requirements `json:"after"`
	// NodeSelector has the labels that the change adds to the pods' node selector, or alters.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// DropSelector has the keys that it takes out.
	DropSelector []string `json:"dropSelector,omitempty"`
	// Warnings say where the plan departs from the advice, and what else to know before applying it.
	Warnings []string `json:"warnings,omitempty"`

	workload *workload.Workload
	claims   []claim
}

// Container is one container's part of a Plan.
type Container struct {
	Name string          `json:"name"`
	Role annotation.Role `json:"role"`
	// Advised says that there is advice for the container, even if nothing comes of it.
	Advised bool `json:"advised"`
	// Before and After are what a pod gets, defaults included.
	Before workload.Requirements `json:"before"`
	After  workload.Requirements `json:"after"`

	// was and will are the container as the template writes it.
	was, will workload.Container
}

// Refusal is the error of a plan that must not be applied.
type Refusal struct {
	// Reason names the object in the way, and the numbers.
	Reason string
	// Forceable says that Options.Force overrides it.
	Forceable bool
}

func (r *Refusal) Error() string { return r.Reason }

// Make plans the advice for w. Its errors are *Refusal; the Plan beside one shows what was refused.
func Make(w *workload.Workload, advice annotation.Recommendation, c workload.Constraints, opts Options) (Plan, error) {
	p := newPlanner(w, c, opts)
	if w.TemplatePath == nil {
		return p.Plan, refuse("%s %s has no pod template at spec.template", w.Kind, w.Name)
	}
	for _, a := range advice.Containers {
		if w.Container(a.Name) == nil {
			p.warn("%s is not in the template, so its advice is left out: if a webhook injects it, size it there", a.Name)
		}
	}
	for i := range p.Containers {
		container := &p.Containers[i]
		a := advice.Container(container.Name)
		if a == nil || opts.InPlace && container.Role == annotation.RoleInit {
			continue
		}
		container.Advised = true
		for _, d := range dimensions {
			if err := p.size(container, a, d); err != nil {
				return p.Plan, err
			}
		}
	}
	err := p.check(p.keepQoS, func() error { return p.checkProvisional(advice) })
	return p.Plan, err
}

// Restore plans a return to resources that the template had before, by container name. It is checked like any plan.
func Restore(w *workload.Workload, earlier map[string]corev1.ResourceRequirements, c workload.Constraints, opts Options) (Plan, error) {
	p := newPlanner(w, c, opts)
	for i := range p.Containers {
		container := &p.Containers[i]
		if resources, found := earlier[container.Name]; found {
			container.Advised = true
			container.will = container.was.With(resources)
			container.After = c.AdmittedContainer(&container.will).Requirements
		}
	}
	err := p.check()
	return p.Plan, err
}

// Changed says whether applying the plan would alter the workload.
func (p Plan) Changed() bool {
	return len(p.NodeSelector)+len(p.DropSelector) > 0 || slices.ContainsFunc(p.Containers, Container.Changed)
}

// Changed says whether the plan writes other values in the container.
func (c Container) Changed() bool { return c.was != c.will }

type planner struct {
	Plan
	constraints workload.Constraints
	opts        Options
	// class is the pods' QoS class before the change.
	class corev1.PodQOSClass
}

func newPlanner(w *workload.Workload, c workload.Constraints, opts Options) *planner {
	p := &planner{Plan: Plan{workload: w}, constraints: c, opts: opts}
	p.Containers = make([]Container, len(w.Containers))
	for i, written := range w.Containers {
		admitted := c.AdmittedContainer(&written).Requirements
		p.Containers[i] = Container{Name: written.Name, Role: written.Role, Before: admitted, After: admitted, was: written, will: written}
	}
	p.Before = p.podTotal(before)
	p.After = p.Before
	p.class = p.qos(before)
	if opts.Cluster != nil {
		p.NodeSelector, p.DropSelector = opts.Cluster.moves(), opts.Cluster.DropSelector
	}
	return p
}

// check runs the given steps and then those that every plan must pass. A plan that changes nothing harms nothing.
func (p *planner) check(first ...func() error) error {
	if !p.Changed() {
		return nil
	}
	defer func() { p.After = p.podTotal(after) }()
	// What force cannot pass is reported first, so that nobody is told to force in vain.
	var forceable error
	for _, step := range append(first, p.checkPodLevel, p.checkLimitRanges, p.checkQuotas, p.checkNodes) {
		switch err := step(); {
		case err == nil:
		case !Forceable(err):
			return err
		case p.opts.Force:
			p.warn("forced: %v", err)
		case forceable == nil:
			forceable = err
		}
	}
	return forceable
}

func (p *planner) checkProvisional(advice annotation.Recommendation) error {
	for _, c := range p.Containers {
		if !c.Advised || !advice.Provisional && !advice.Container(c.Name).Provisional {
			continue
		}
		for _, d := range dimensions {
			from, to := d.span(c.Before), d.span(c.After)
			what, was, will := "request", from.request, to.request
			if will >= was {
				what, was, will = "limit", from.limit, to.limit
			}
			if will < was {
				return refuseUnlessForced("the advice is provisional%s and would lower %s's %s %s from %s to %s",
					until(advice), c.Name, d.name, what, d.format(was), d.format(will))
			}
		}
	}
	return nil
}

func until(advice annotation.Recommendation) string {
	if advice.SettlesAt.IsZero() {
		return ""
	}
	return " until " + advice.SettlesAt.UTC().Format("2006-01-02 15:04 MST")
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func refuse(format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}

func refuseUnlessForced(format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...), Forceable: true}
}

// Forceable says whether err is a refusal that Options.Force overrides.
func Forceable(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Forceable
}
