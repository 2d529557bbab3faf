package splice

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// A Node is a value in a file. The methods that read one take nil as a value that is absent.
type Node struct {
	// Line counts from 1.
	Line int

	kind  yaml.Kind
	style yaml.Style
	tag   string
	value string
	// pos is the offset of the node's anchor or tag, and start that of what follows them.
	pos, start int
	parent     *Node
	// children are a mapping's keys and values in turn, a sequence's items, or the documents of a file or a string.
	children []*Node
	alias    *Node
}

// Text is a scalar's value. It is empty for null and for a collection.
func (n *Node) Text() string {
	if n == nil || n.isNull() {
		return ""
	}
	return n.value
}

// IsNumber says whether the node is a number and not a string.
func (n *Node) IsNumber() bool { return n != nil && (n.tag == "!!int" || n.tag == "!!float") }

// Len is the number of a sequence's items, or of a file's documents.
func (n *Node) Len() int {
	if n == nil || n.kind == yaml.MappingNode {
		return 0
	}
	return len(n.children)
}

// Get returns the node at the end of a path, or nil.
func (n *Node) Get(path ...any) *Node {
	if found, rest := n.Find(path); len(rest) == 0 {
		return found
	}
	return nil
}

// Find follows a path as far as it exists, through aliases and merge keys, and returns the steps that are left.
func (n *Node) Find(path Path) (*Node, Path) {
	for ; n != nil && len(path) > 0; path = path[1:] {
		next := n.child(path[0], map[*Node]bool{})
		if next == nil {
			break
		}
		n = next
	}
	return n, path
}

// Walk visits the node and each value below it that a path leads to. It follows no alias, so each is visited once.
// The path is valid only during the visit.
func (n *Node) Walk(visit func(Path, *Node)) { n.walk(nil, visit) }

func (n *Node) walk(path Path, visit func(Path, *Node)) {
	if n == nil || n.alias != nil {
		return
	}
	visit(path, n)
	if n.kind != yaml.MappingNode {
		for i, child := range n.children {
			child.walk(append(path, i), visit)
		}
		return
	}
	last := map[string]*Node{}
	for pair := range slices.Chunk(n.children, 2) {
		if key := pair[0].resolved(); key.kind == yaml.ScalarNode {
			last[key.value] = pair[1]
		}
	}
	for pair := range slices.Chunk(n.children, 2) {
		if key := pair[0].resolved().value; last[key] == pair[1] {
			pair[1].walk(append(path, key), visit)
		}
	}
}

func (n *Node) child(step any, seen map[*Node]bool) *Node {
	if index, ok := step.(int); ok && index >= 0 && index < n.Len() {
		return n.children[index].resolved()
	}
	if n.kind != yaml.MappingNode || seen[n] {
		return nil
	}
	seen[n] = true
	var merged []*Node
	for i := len(n.children) - 2; i >= 0; i -= 2 { // of two equal keys, the last counts
		key, value := n.children[i].resolved(), n.children[i+1].resolved()
		switch {
		case key.kind == yaml.ScalarNode && key.value == step:
			return value
		case key.tag == "!!merge" && value.kind == yaml.SequenceNode:
			merged = append(merged, value.children...)
		case key.tag == "!!merge":
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		if found := from.resolved().child(step, seen); found != nil {
			return found
		}
	}
	return nil
}

func (n *Node) resolved() *Node {
	if n.alias != nil {
		return n.alias
	}
	return n
}

// key returns the key of a mapping's value, and nil for any other node.
func (n *Node) key() *Node {
	if n == nil || n.parent == nil || n.parent.kind != yaml.MappingNode {
		return nil
	}
	if i := slices.Index(n.parent.children, n); i%2 == 1 {
		return n.parent.children[i-1]
	}
	return nil
}

// lastEntry returns the last key of a mapping or item of a sequence that has any.
func (n *Node) lastEntry() *Node {
	if n.kind == yaml.MappingNode {
		return n.children[len(n.children)-2]
	}
	return n.children[len(n.children)-1]
}

func (n *Node) depth() int {
	if n.parent == nil {
		return 0
	}
	return n.parent.depth() + 1
}

func (n *Node) isNull() bool { return n.tag == "!!null" }

// isOmitted says that the node takes no bytes, as in "key:".
func (n *Node) isOmitted() bool {
	return n.kind == yaml.ScalarNode && n.value == "" && n.style&^yaml.TaggedStyle == 0
}

func (n *Node) is(style yaml.Style) bool { return n != nil && n.style&style != 0 }
