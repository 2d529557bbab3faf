package histories

import (
	"context"
	"errors"
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// ErrNoRoom says that a limit on series keeps an import out.
var ErrNoRoom = errors.New("the history does not fit")

// SetImports replaces all of a workload's imported history, which is by container, and returns once that is stored.
// With no imports it removes it.
func (h *Histories) SetImports(ctx context.Context, ref workload.Ref, imports map[string]*history.Import) error {
	// The change is made in the store's turn, and encoded under the same lock. Else the advisor might first drop a Record
	// that is now empty, nothing would be written, and a restart would bring the import back.
	var changed bool
	err := h.store.Put(ctx, store.Entry{Key: historyKey(ref), Encode: func() (store.Value, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if err := h.setImports(ref, imports); err != nil {
			return store.Value{}, err
		}
		changed = true
		return h.value(ref)
	}})
	if err == nil {
		return h.store.Promise(ctx)
	}
	if changed {
		h.Edit(ref, func(*Record) bool { return true }) // the next save tries again
	}
	return err
}

func (h *Histories) setImports(ref workload.Ref, imports map[string]*history.Import) error {
	for container := range imports {
		if _, _, err := h.open(h.entries[ref], ref, container); err != nil {
			return fmt.Errorf("%w: %w", ErrNoRoom, errors.Unwrap(err))
		}
	}
	if e := h.entries[ref]; e != nil {
		h.closed.with(e, func() {
			for container, series := range e.Series {
				series.SetImport(imports[container])
			}
		})
	}
	return nil
}

// Imported returns the workloads with imported history in a namespace, or in all if that is "".
func (h *Histories) Imported(namespace string) (refs []workload.Ref) {
	for _, ref := range h.Workloads() {
		if namespace != "" && ref.Namespace != namespace {
			continue
		}
		h.ViewFacts(ref, func(r *Record) {
			for _, series := range r.Series {
				if series.ImportDigest() != 0 {
					refs = append(refs, ref)
					return
				}
			}
		})
	}
	return refs
}
