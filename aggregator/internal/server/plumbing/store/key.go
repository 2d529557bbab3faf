package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Prefix is the first token of a key, and says what the value is.
type Prefix string

// The prefixes.
const (
	// History has a value for each workload.
	History Prefix = "history"
	// Links and Policies have many to a value, so their keys have a number for a name.
	Links    Prefix = "link"
	Policies Prefix = "policy"
	// Record has a value for each of its shards, and one for the cluster.
	Savings  Prefix = "archive"
	progress Prefix = "progress"
)

// Key names a stored value.
type Key struct {
	Prefix Prefix
	Ref    workload.Ref
}

// progressKey holds the Progress.
var progressKey = Key{Prefix: progress}

// String is the key in the bucket. Dots would split it, and no object's name has an underscore.
func (k Key) String() string {
	if k == progressKey {
		return string(progress)
	}
	path := strings.Join([]string{k.Ref.Namespace, k.Ref.Group, k.Ref.Kind, k.Ref.Name}, "/")
	return string(k.Prefix) + "." + strings.ReplaceAll(path, ".", "_")
}

func parseKey(text string) (Key, error) {
	if text == string(progress) {
		return progressKey, nil
	}
	prefix, path, _ := strings.Cut(text, ".")
	parts := strings.Split(strings.ReplaceAll(path, "_", "."), "/")
	if len(parts) != 4 {
		return Key{}, fmt.Errorf("%q is not one of snug's keys", text)
	}
	return Key{Prefix(prefix), workload.Ref{Namespace: parts[0], Group: parts[1], Kind: parts[2], Name: parts[3]}}, nil
}

// Entry is a value that is encoded only when its turn comes. Encode returns no data for one that has gone meanwhile.
type Entry struct {
	Key    Key
	Encode func() (Value, error)
}

// Chunks spreads many small items over values of a size that NATS takes.
func Chunks[T any](prefix Prefix, items []T, size int, message func([]T) proto.Message) (entries []Entry) {
	for chunk := range slices.Chunk(items, size) {
		entries = append(entries, Entry{Key{prefix, workload.Ref{Name: strconv.Itoa(len(entries))}}, func() (Value, error) {
			data, err := proto.Marshal(message(chunk))
			return Value{Data: data}, err
		}})
	}
	return entries
}
