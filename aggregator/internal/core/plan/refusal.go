package plan

import (
	"errors"
	"fmt"
	"slices"
)

// A Check is a kind of refusal that the user may override, by this name.
type Check string

// The checks. The planner makes the first two, and its callers the rest.
const (
	Provisional Check = "provisional" // the advice rests on little history, and would lower something
	Nodes       Check = "nodes"       // no node could hold the pods
	Unchecked   Check = "unchecked"   // the user may not list the nodes that the pods would move to
	Managed     Check = "managed"     // something would revert the change
	Edited      Check = "edited"      // an undo or --to would overwrite another's edit, or an undo act on an old record
)

// Checks are all of them.
var Checks = []Check{Provisional, Nodes, Unchecked, Managed, Edited}

// Refusal is one reason why a plan must not be applied.
type Refusal struct {
	// Reason names the object in the way, and the numbers.
	Reason string `json:"reason"`
	// Check is empty if nothing overrides it.
	Check Check `json:"check,omitempty"`
	// Forced says that the user has overridden it.
	Forced bool `json:"forced,omitempty"`
}

func (r *Refusal) Error() string { return r.Reason }

// Refuse adds a refusal to the plan, or a warning if force has its check.
func (p *Plan) Refuse(r Refusal, force []Check) {
	if r.Forced = slices.Contains(force, r.Check); r.Forced {
		p.Warnings = append(p.Warnings, "forced: "+r.Reason)
	}
	p.Refusals = append(p.Refusals, r)
}

// Err joins the refusals that stand, as *Refusal. Those that force cannot pass come first.
func (p Plan) Err() error {
	var final, forceable []error
	for _, r := range p.Refusals {
		if r.Check == "" {
			final = append(final, &r)
		} else if !r.Forced {
			forceable = append(forceable, &r)
		}
	}
	return errors.Join(append(final, forceable...)...)
}

// Forceable says whether err is refusals that force can all pass.
func Forceable(err error) bool {
	first, ok := errors.AsType[*Refusal](err)
	return ok && first.Check != ""
}

func refuse(format string, args ...any) *Refusal { return refuseUnless("", format, args...) }

func refuseUnless(forced Check, format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...), Check: forced}
}

// Refusals takes apart what Err joined. It returns none for any other error.
func Refusals(err error) (all []*Refusal) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			if r, ok := errors.AsType[*Refusal](one); ok {
				all = append(all, r)
			}
		}
	}
	return all
}
