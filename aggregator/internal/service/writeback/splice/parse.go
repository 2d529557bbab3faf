// Package splice changes values in YAML and JSON, and leaves every other byte as it is.
package splice

import (
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A File is parsed text. Its children are the documents.
type File struct {
	*Node
	name string
	text text

	hasAliases bool
}

// Parse reads UTF-8. The name tells whether it is JSON or a template.
func Parse(name string, content []byte) (*File, error) {
	if !utf8.Valid(content) {
		return nil, errors.New("the text is not UTF-8")
	}
	f := &File{Node: &Node{Line: 1, kind: yaml.DocumentNode}, name: name, text: content}
	body := bytes.TrimPrefix(content, []byte("\uFEFF"))
	if bytes.HasPrefix(body, []byte("\uFEFF")) { // YAML parsers then drop the first character of each line
		return nil, errors.New("the text starts with two byte order marks")
	}
	if f.isJSON() {
		body = jsonEscape.ReplaceAllFunc(body, asYAMLEscape)
	} else if IsTemplate(name) {
		body = withoutActions(body)
	}
	var err error
	f.children, err = f.documents(f.Node, body, len(content)-len(body), 0)
	return f, err
}

var jsonEscape = regexp.MustCompile(`\\(u[dD][89a-fA-F]..|.)`)

// asYAMLEscape replaces the escapes that only JSON has, for a slash and half an emoji, by as many slashes, so that offsets hold.
func asYAMLEscape(escape []byte) []byte {
	if escape[1] == '/' || len(escape) == len(`\ud83d`) {
		return bytes.Repeat([]byte("/"), len(escape))
	}
	return escape
}

func (f *File) isJSON() bool { return path.Ext(f.name) == ".json" }

// documents parses a part of the file that starts at an offset, after some lines.
func (f *File) documents(parent *Node, part []byte, offset, linesBefore int) ([]*Node, error) {
	p := parser{file: f, part: part, offset: offset, linesBefore: linesBefore, line: 1, column: 1, anchors: map[*yaml.Node]*Node{}}
	var documents []*Node
	for decoder := yaml.NewDecoder(bytes.NewReader(WithoutSchemas(part))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, p.convert(document.Content[0], parent))
	}
}

// A parser turns lines and columns into offsets.
type parser struct {
	file                *File
	part                []byte
	offset, linesBefore int
	line, column, at    int
	anchors             map[*yaml.Node]*Node
}

func (p *parser) convert(from *yaml.Node, parent *Node) *Node {
	n := &Node{
		Line: p.linesBefore + from.Line, kind: from.Kind, style: from.Style, tag: from.ShortTag(), value: from.Value,
		pos: p.seek(from.Line, from.Column), parent: parent, alias: p.anchors[from.Alias],
	}
	n.start = p.file.text.afterProperties(n.pos, n.isOmitted())
	p.file.hasAliases = p.file.hasAliases || n.alias != nil
	if from.Anchor != "" {
		p.anchors[from] = n
	}
	for _, child := range from.Content {
		n.children = append(n.children, p.convert(child, n))
	}
	if n.kind == yaml.ScalarNode && strings.Contains(n.value, ":") && n.depth() < deepestString {
		n.children = p.file.embedded(n)
	}
	return n
}

// deepestString bounds the work on strings within strings.
const deepestString = 32

// seek moves forward, since nodes come in the order of the text. It counts lines as the YAML library does.
func (p *parser) seek(line, column int) int {
	for p.at < len(p.part) && (p.line < line || p.line == line && p.column < column) {
		r, size := utf8.DecodeRune(p.part[p.at:])
		p.at += size
		p.column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) || r == '\r' && !bytes.HasPrefix(p.part[p.at:], []byte("\n")) {
			p.line, p.column = p.line+1, 1
		}
	}
	return p.offset + p.at
}

var indentedMarker = regexp.MustCompile(`(?m)^( +)---(\s|$)`)

// embedded returns the documents in a string, such as an inline patch. They are parsed where they stand, indented.
func (f *File) embedded(n *Node) []*Node {
	var documents []*Node
	if n.is(yaml.LiteralStyle | yaml.FoldedStyle) {
		start, end := f.text.blockScalar(n.start)
		body := indentedMarker.ReplaceAll(f.text[start:end], []byte("---$1$2"))
		documents, _ = f.documents(n, body, start, n.Line)
	} else if n.is(yaml.SingleQuotedStyle) && f.text.has(n.start+1, n.value) && strings.ContainsAny(n.value[:1], "[{") {
		documents, _ = f.documents(n, []byte(n.value), n.start+1, n.Line-1)
	}
	for _, document := range documents {
		if document.kind != yaml.ScalarNode {
			return documents
		}
	}
	return nil
}
