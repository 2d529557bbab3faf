package store

import (
	"fmt"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Prefix is the first token of a key, and says what the value is.
type Prefix string

// The prefixes.
const (
	// History has a value for each workload.
	History Prefix = "history"
	// Links has a value for each ReplicaSet, Job or custom controller whose owner is known.
	Links    Prefix = "link"
	progress Prefix = "progress"
)

// Key names a stored value.
type Key struct {
	Prefix Prefix
	Ref    workload.Ref
}

// ProgressKey holds the Progress.
var ProgressKey = Key{Prefix: progress}

// String is the key in the bucket. Dots would split it, and no object's name has an underscore.
func (k Key) String() string {
	if k == ProgressKey {
		return string(progress)
	}
	path := strings.Join([]string{k.Ref.Namespace, k.Ref.Group, k.Ref.Kind, k.Ref.Name}, "/")
	return string(k.Prefix) + "." + strings.ReplaceAll(path, ".", "_")
}

func parseKey(text string) (Key, error) {
	if text == string(progress) {
		return ProgressKey, nil
	}
	prefix, path, _ := strings.Cut(text, ".")
	parts := strings.Split(strings.ReplaceAll(path, "_", "."), "/")
	if len(parts) != 4 {
		return Key{}, fmt.Errorf("%q is not one of snug's keys", text)
	}
	return Key{Prefix(prefix), workload.Ref{Namespace: parts[0], Group: parts[1], Kind: parts[2], Name: parts[3]}}, nil
}
