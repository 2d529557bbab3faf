package splice

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const anchored = `base: &base
  name: "on"
  script: |
    one
  empty: {}
  list: [1, &item {a: 1}, *item]
  size: &size
    requests: &requests {cpu: &cpu 1, memory: 1Gi} # a note
    limits: *requests
copy: *base
merged:
  <<: [*size, {other: *cpu}]
items:
- *base
- <<: *base
  size: *size
- {flow: *size}
`

func scalarsByPath(f *File) map[string]string {
	scalars := map[string]string{}
	var visit func(Path, *Node)
	visit = func(path Path, n *Node) {
		steps := n.steps(map[*Node]bool{})
		for _, step := range steps {
			visit(path.With(step), n.Get(step))
		}
		if len(steps) == 0 {
			scalars[path.String()] = n.tag + n.value
		}
	}
	visit(nil, f.Node)
	return scalars
}

func TestAnEditThatIsAloneChangesNoOtherPath(t *testing.T) {
	f, err := Parse("a.yaml", []byte(anchored))
	require.NoError(t, err)
	var paths []Path
	for _, line := range []string{
		"base.size.requests", "base.size.limits", "copy.size.limits", "merged.requests", "items[0].size.requests",
		"items[1].size.limits", "items[2].flow.requests", "items[1].list[2]",
	} {
		path, err := ParsePath(line)
		require.NoError(t, err)
		paths = append(paths, Path{0}.With(path...).With("cpu"), Path{0}.With(path...).With("storage"))
	}
	rapid.Check(t, func(t *rapid.T) {
		want := scalarsByPath(f)
		var edits []Edit
		for _, path := range rapid.SliceOfNDistinct(rapid.SampledFrom(paths), 1, 4, Path.String).Draw(t, "paths") {
			value := rapid.IntRange(2, 3).Draw(t, "value")
			edits, want[path.String()] = append(edits, Edit{Path: path, Value: value, Alone: true}), fmt.Sprint("!!int", value)
		}
		content, _, err := f.Apply(edits)
		require.NoError(t, err)
		after, err := Parse("a.yaml", content)
		require.NoError(t, err)
		require.Equal(t, want, scalarsByPath(after), "%s", content)
	})
}
