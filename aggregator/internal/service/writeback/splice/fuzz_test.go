package splice

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// FuzzApply edits any place in any text. The splicer may refuse, but what it returns must read as intended.
func FuzzApply(f *testing.F) {
	for i, c := range examples {
		f.Add(c.before, uint8(i), true)
		f.Add(c.after, uint8(i), false)
	}
	f.Fuzz(func(t *testing.T, before string, choice uint8, add bool) {
		file, err := Parse("f.yaml", []byte(before))
		if err != nil {
			return
		}
		paths := []Path{{0}}
		file.Get(0).Walk(func(path Path, _ *Node) { paths = append(paths, Path{0}.With(path...)) })
		edit := Edit{Path: paths[int(choice)%len(paths)], Value: "250m"}
		if add {
			edit.Path = edit.Path.With("requests", "cpu")
		}
		after, _, err := file.Apply([]Edit{edit})
		if err != nil {
			return
		}
		edited, err := Parse("f.yaml", after)
		require.NoError(t, err)
		again, _, err := edited.Apply([]Edit{edit})
		require.NoError(t, err)
		require.Equal(t, string(after), string(again))

		// The other parser follows aliases, rewrites keys such as "y", stops at one in brackets, and does not look into strings.
		var old, got any
		hasOddKey := slices.ContainsFunc(paths, func(path Path) bool { return !simpleKeys.MatchString(path.String()) })
		if readOtherwise.MatchString(before) || hasOddKey || yaml.UnmarshalStrict([]byte(before), &old) != nil {
			return
		}
		require.NoError(t, yaml.Unmarshal(after, &got))
		require.Equal(t, with(old, edit.Path[1:], "250m"), got, "%q", after)
	})
}

var (
	readOtherwise = regexp.MustCompile(`[*|>']|[\]}]\s*:`)
	simpleKeys    = regexp.MustCompile(`^(\[\d+\]|\.([a-m]|r|requests|cpu))*$`)
)
