package commands

import (
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/service/change"
)

// printPatches keeps all else off the standard output, so that it can be saved or piped.
func (a *applyCommand) printPatches(changes []*change.Change) error {
	// Several patches cannot be given a target in Kustomize, so they must match a base as it is, before any namespace.
	withNamespace := a.selected.allNamespaces || len(a.selected.named) == 1 && a.options.WithHPA == change.NoHPA
	separator := ""
	for _, c := range changes {
		name := a.selected.name(c.Item.Ref)
		if c.Operator() != "" {
			if c.Plan.Changed() {
				a.printWarning(fmt.Sprintf("%s is left out, since an operator makes it: %s", name, c.ForOwner()))
			}
			continue
		}
		if !c.Strategic() && len(changes) > 1 {
			a.printWarning(name + " is left out, since its JSON patch needs a file of its own: name it alone")
			continue
		}
		for _, warning := range c.Plan.Warnings {
			a.printWarning(name + ": " + warning)
		}
		patch, err := c.Patch(withNamespace)
		if err != nil {
			return err
		}
		fmt.Fprint(a.Out, separator)
		if !c.Strategic() {
			fmt.Fprintf(a.Out, "# A JSON patch of %s: use `kubectl patch --type=json`, or give it a target in Kustomize.\n", name)
		}
		fmt.Fprint(a.Out, string(patch))
		separator = "---\n"
		if patch, err = c.ScalerPatch(withNamespace); err != nil {
			return err
		} else if patch != nil {
			fmt.Fprint(a.Out, separator, string(patch))
		}
		if c.NeedsFinish() {
			a.printWarning(name + ": applied at once, the old pods meet the new target, and a rollout longer than the HPA's scale-down window " +
				"can lose replicas for a while. --with-hpa=value has no such gap")
		}
	}
	return nil
}
