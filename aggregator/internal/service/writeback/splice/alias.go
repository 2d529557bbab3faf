package splice

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

// mostPaths bounds the work on aliases of aliases, which can multiply without end.
const mostPaths = 200_000

// Paths returns all the ways to each value: one, or more if it or a collection that it is in has an anchor.
// It is nil for a file with no aliases, or with more than can be followed.
func (f *File) Paths() map[*Node][]Path {
	if !f.hasAliases {
		return nil
	}
	paths, count := map[*Node][]Path{}, 0
	var visit func(Path, *Node)
	visit = func(path Path, n *Node) {
		if count += 1 + len(path)/deepestString; count > mostPaths {
			return
		}
		paths[n] = append(paths[n], path)
		for _, step := range n.steps(map[*Node]bool{}) {
			visit(path.With(step), n.child(step, map[*Node]bool{}))
		}
	}
	if visit(nil, f.Node); count > mostPaths {
		return nil
	}
	return paths
}

// steps returns a node's indexes or keys, with the keys that it merges.
func (n *Node) steps(seen map[*Node]bool) []any {
	var steps []any
	for i := range n.Len() {
		steps = append(steps, i)
	}
	if n.kind != yaml.MappingNode || seen[n] {
		return steps
	}
	seen[n] = true
	for pair := range slices.Chunk(n.children, 2) {
		key, value := pair[0].resolved(), pair[1].resolved()
		more := []any{key.value}
		if key.tag == "!!merge" {
			more = nil
			for _, from := range append([]*Node{value}, value.children[:value.Len()]...) {
				if from.resolved().kind == yaml.MappingNode {
					more = append(more, from.resolved().steps(seen)...)
				}
			}
		}
		for _, step := range more {
			if key.kind == yaml.ScalarNode && !slices.Contains(steps, step) {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

// unshare returns a file that means the same, in which no edit that is to be Alone reaches a path that has no equal edit.
// The edits that it returns begin with those given, and end with the other paths of those that are not Alone.
func (f *File) unshare(edits []Edit) (*File, []Edit, error) {
	if !f.hasAliases || !slices.ContainsFunc(edits, func(e Edit) bool { return e.Alone }) {
		return f, edits, nil
	}
	paths := f.Paths()
	for _, e := range edits {
		if n, rest := f.Find(e.Path); !e.Alone && len(paths[n]) > 1 {
			for _, path := range paths[n] {
				edits = append(slices.Clip(edits), Edit{Path: path.With(rest...), Value: e.Value, Rename: e.Rename})
			}
		}
	}
	for _, e := range edits {
		for {
			n, rest := f.Find(e.Path)
			i := slices.IndexFunc(paths[n], func(path Path) bool {
				return !slices.ContainsFunc(edits, func(other Edit) bool {
					return other.Value == e.Value && other.Rename == e.Rename && slices.Equal(other.Path, path.With(rest...))
				})
			})
			if i < 0 {
				break
			}
			detached := f.detach(e.Path)
			if detached == nil {
				detached = f.detach(paths[n][i].With(rest...))
			}
			if len(detached) == 0 {
				return nil, nil, errStyle
			}
			content, err := f.replaceAll(detached)
			if err == nil {
				f, err = Parse(f.name, content)
			}
			if err != nil {
				return nil, nil, errors.Join(errStyle, err)
			}
			paths = f.Paths()
		}
	}
	return f, edits, nil
}

// detach writes a copy in the place of the first alias or merged key on a path. It returns nil if there is none.
func (f *File) detach(path Path) []replacement {
	n := f.Node
	for i, step := range path {
		next := n.child(step, map[*Node]bool{})
		if next == nil {
			break
		}
		written := n.own(step)
		switch {
		case written == nil:
			added := copyOf(next, 0)
			added.step = step
			return f.add(n, &addition{children: []*addition{added}})
		case written.alias == nil:
			n = next
		case next.kind == yaml.MappingNode && len(path)-i > 3: // more than resources: a merge is shorter than a copy
			return f.add(written, &addition{children: []*addition{{step: verbatim("<<"), value: verbatim("*" + written.value)}}})
		case len(next.children) == 0 || next.kind == yaml.ScalarNode:
			return []replacement{f.replace(written, scalar(copyOf(next, 0).value, 0))}
		default:
			return f.add(written, copyOf(next, 0))
		}
	}
	return nil
}

// own returns a child as it is written, which may be an alias, or nil if it is merged in.
func (n *Node) own(step any) *Node {
	if index, isIndex := step.(int); isIndex {
		return n.children[index]
	}
	for i := len(n.children) - 2; i >= 0; i -= 2 {
		if n.children[i].resolved().value == step {
			return n.children[i+1]
		}
	}
	return nil
}

// verbatim is YAML that needs no quotes.
type verbatim string

// copyOf returns a value without its anchors and comments. The aliases in it stay.
func copyOf(n *Node, step any) *addition {
	a := &addition{step: step}
	switch {
	case n.alias != nil:
		a.value = verbatim("*" + n.value)
	case n.kind == yaml.MappingNode:
		a.value = verbatim("{}")
		for pair := range slices.Chunk(n.children, 2) {
			a.children = append(a.children, copyOf(pair[1], copyOf(pair[0], nil).value))
		}
	case n.kind == yaml.SequenceNode:
		a.value = verbatim("[]")
		for i, item := range n.children {
			a.children = append(a.children, copyOf(item, i))
		}
	case n.isNull():
		a.value = verbatim("null")
	case n.tag != "!!str" || n.style == 0 && harmless.MatchString(n.value):
		a.value = verbatim(n.value)
	default:
		a.value = n.value
	}
	return a
}
