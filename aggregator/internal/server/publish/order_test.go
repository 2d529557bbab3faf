package publish

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

func TestARoundIsSortedAndNoLatecomerJumpsIn(t *testing.T) {
	r := rounds{sort: func(refs []workload.Ref) {
		slices.SortFunc(refs, func(a, b workload.Ref) int { return strings.Compare(a.Name, b.Name) })
	}}
	for _, name := range []string{"d", "b", "c"} {
		r.Push(workload.Ref{Name: name})
	}
	order := r.Pop().Name
	r.Push(workload.Ref{Name: "a"})
	for r.Len() > 0 {
		order += r.Pop().Name
	}
	assert.Equal(t, "bcda", order)
}
