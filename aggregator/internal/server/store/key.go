package store

import (
	"fmt"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Shelf is the first token of a key, and says what the value is.
type Shelf string

// The shelves.
const (
	// History has a value for each workload.
	History Shelf = "history"
	// Links has a value for each ReplicaSet, Job or custom controller whose owner is known.
	Links Shelf = "link"
	// Progress has one value, written last in each checkpoint, that says where to go on reading the logs.
	Progress Shelf = "progress"
)

// Key names a stored value.
type Key struct {
	Shelf Shelf
	Ref   workload.Ref
}

// ProgressKey is the one key on its shelf.
var ProgressKey = Key{Shelf: Progress}

// String is the key in the bucket. Dots would split it, and no object's name has an underscore.
func (k Key) String() string {
	if k == ProgressKey {
		return string(Progress)
	}
	path := strings.Join([]string{k.Ref.Namespace, k.Ref.Group, k.Ref.Kind, k.Ref.Name}, "/")
	return string(k.Shelf) + "." + strings.ReplaceAll(path, ".", "_")
}

func parseKey(text string) (Key, error) {
	if text == string(Progress) {
		return ProgressKey, nil
	}
	shelf, path, _ := strings.Cut(text, ".")
	parts := strings.Split(strings.ReplaceAll(path, "_", "."), "/")
	if len(parts) != 4 {
		return Key{}, fmt.Errorf("%q is not one of snug's keys", text)
	}
	return Key{Shelf(shelf), workload.Ref{Namespace: parts[0], Group: parts[1], Kind: parts[2], Name: parts[3]}}, nil
}
