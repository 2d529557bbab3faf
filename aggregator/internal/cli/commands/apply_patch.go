package commands

import (
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/service/change"
)

// printPatches keeps all else off the standard output, so that it can be saved or piped.
func (a *applyCommand) printPatches(changes []*change.Change) error {
	// Several patches cannot be given a target in Kustomize, so each must match its base, before an overlay sets the namespace.
	several := len(changes) != 1 || len(a.selected.named) == 0 || changes[0].Scaler != nil || changes[0].MinScaler != nil
	withNamespace := a.withNamespace || a.selected.allNamespaces || !several
	text, warnings, err := change.Patches(changes, withNamespace, a.selected.name)
	for _, warning := range warnings {
		a.printWarning(warning)
	}
	if !withNamespace && len(text) > 0 {
		fmt.Fprintln(a.ErrOut, "The patches name no namespace, as for an overlay that sets it. If your manifests state theirs, add --with-namespace.")
	}
	fmt.Fprint(a.Out, string(text))
	return err
}
