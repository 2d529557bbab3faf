package splice

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func set(key string, value any) Edit {
	path, err := ParsePath(key)
	if err != nil {
		panic(err)
	}
	return Edit{Path: Path{0}.With(path...), Value: value}
}

var cpu = []Edit{set("r.requests.cpu", "250m")}

var examples = []struct {
	name, before, after string
	edits               []Edit
}{
	{"a comment and spaces", "r:\n  requests:\n    cpu:   1   # why\n", "r:\n  requests:\n    cpu:   250m   # why\n", cpu},
	{"wide characters", "r: {é😀: 1, requests: {cpu: '1'}}", "r: {é😀: 1, requests: {cpu: '250m'}}", cpu},
	{"an anchor and a tag", "r:\n  requests:\n    cpu: &c !!str 1\nb: *c\n", "r:\n  requests:\n    cpu: &c !!str 250m\nb: *c\n", cpu},
	{"an alias", "a: &r {requests: {cpu: 1}}\nr: *r\n", "a: &r {requests: {cpu: 250m}}\nr: *r\n", cpu},
	{"a merge key", "a: &r {requests: {cpu: 1}}\nr:\n  <<: [*r]\n", "a: &r {requests: {cpu: 250m}}\nr:\n  <<: [*r]\n", cpu},
	{"the last of two keys", "r: {requests: {cpu: 1, cpu: 2}}", "r: {requests: {cpu: 1, cpu: 250m}}", cpu},
	{"a folded scalar", "r:\n  requests:\n    cpu: >-\n      1\n", "r:\n  requests:\n    cpu: >-\n      250m\n", cpu},
	{"no value", "r:\n  requests:\n    cpu: # none\n", "r:\n  requests:\n    cpu: 250m # none\n", cpu},
	{"a number in JSON", `{"r":{"requests":{"cpu":1}}}`, `{"r":{"requests":{"cpu":"250m"}}}`, cpu},
	{"strings that look like other types", "a: x\nb: x\n", "a: \"2\"\nb: \"on\"\nc: 2\n", []Edit{set("a", "2"), set("b", "on"), set("c", 2)}},
	{"a new key", "a: 50 # x\n", "b: 1Gi # x\n", []Edit{{Path: Path{0, "a"}, Value: "1Gi", Rename: "b"}}},

	{"empty braces above comments", "r: {} # x\n  # limits:\nz: 1\n", "r: # x\n  requests:\n    cpu: 250m\n  # limits:\nz: 1\n", cpu},
	{"empty braces on their own line", "r:\n  {}\n  # x\n", "r:\n  requests:\n    cpu: 250m\n  # x\n", cpu},
	{"null", "a:\n    b: 1\nr: ~", "a:\n    b: 1\nr:\n    requests:\n        cpu: 250m", cpu},
	{"an empty file", "", "r:\n  requests:\n    cpu: 250m\n", cpu},
	{"only comments", "---\r\n# x\r\n", "---\r\n# x\r\nr:\r\n  requests:\r\n    cpu: 250m\r\n", cpu},
	{"only braces", "{}\n", "r:\n  requests:\n    cpu: 250m\n", cpu},
	{"a BOM", "\uFEFFa: 1", "\uFEFFa: 1\nr:\n  requests:\n    cpu: 250m", cpu},
	{"the quotes of its neighbours", "r:\n  requests:\n    memory: '1Gi'\n", "r:\n  requests:\n    memory: '1Gi'\n    cpu: '250m'\n", cpu},
	{"before the next key's comment", "r:\n  l:\n  - a\n\n# z\nz: 1\n", "r:\n  l:\n  - a\n  requests:\n    cpu: 250m\n\n# z\nz: 1\n", cpu},
	{"after a string that keeps blank lines", "a: |+\n  x\n\n", "a: |+\n  x\n\nb: 1\n", []Edit{set("b", 1)}},
	{"before a string that ends the file", "a: |\n  x", "b: 1\na: |\n  x", []Edit{set("b", 1)}},
	{"inner and outer at once", "a:\n  b: 1\n", "a:\n  b: 1\n  c: 2\nd: 3\n", []Edit{set("d", 3), set("a.c", 2)}},
	{"flow", "r: { a: [1, 2], }", "r: { a: [1, 2], requests: { cpu: 250m }, }", cpu},
	{"JSON with tabs", "{\n\t\"r\": {}\n}", "{\n\t\"r\": {\n\t\t\"requests\": {\n\t\t\t\"cpu\": \"250m\"\n\t\t}\n\t}\n}", cpu},
	{"list items", "l:\n- a\n", "l:\n- a\n- p: x\n  q: z\n- b\nm:\n- c\n",
		[]Edit{set("l[7].p", "x"), set("l[3]", "b"), set("l[7].q", "z"), set("m[0]", "c")}},
	{"an empty list", "l: []\n", "l:\n  - a\n", []Edit{set("l[0]", "a")}},
	{"YAML in a string", "v: |\r\n  ---\r\n  a: 1\r\n\r\nz: 1", "v: |\r\n  ---\r\n  a: 2\r\n  b: 3\r\n\r\nz: 1",
		[]Edit{set("v[0].a", 2), set("v[0].b", 3)}},
	{"JSON in a string", `p: '[{"value": "1"}]'`, `p: '[{"value": "2"}]'`, []Edit{set("p[0][0].value", "2")}},
}

func TestApply(t *testing.T) {
	for _, c := range examples {
		t.Run(c.name, func(t *testing.T) {
			file, err := Parse("f.yaml", []byte(c.before))
			require.NoError(t, err)
			after, lines, err := file.Apply(c.edits)
			require.NoError(t, err)
			assert.Equal(t, c.after, string(after))
			if c.edits[0].Value == "250m" {
				assert.Contains(t, strings.Split(c.after, "\n")[lines[0]-1], "cpu")
			}
		})
	}
}

func TestWalkPassesOverAliasesAndOverriddenKeys(t *testing.T) {
	file, err := Parse("f.yaml", []byte("{a: [1], b: &b 2, c: *b, a: 3}"))
	require.NoError(t, err)
	var visited []string
	file.Get(0).Walk(func(path Path, n *Node) { visited = append(visited, path.String()+"="+n.Text()) })
	assert.Equal(t, []string{"=", "b=2", "a=3"}, visited)
}

func TestParseRefusesOtherEncodings(t *testing.T) {
	for text, cause := range map[string]string{"a: 1 # caf\xe9": "not UTF-8", "\uFEFF\uFEFFa: 1": "two byte order marks"} {
		_, err := Parse("f.yaml", []byte(text))
		assert.ErrorContains(t, err, cause)
	}
}

func TestJSONFiles(t *testing.T) {
	for before, want := range map[string]string{
		`{}`:                      `{"a": "250m"}`,
		`{"b": "\ud83d\ude00\/"}`: `{"b": "\ud83d\ude00\/", "a": "250m"}`,
	} {
		file, err := Parse("f.json", []byte(before))
		require.NoError(t, err)
		after, _, err := file.Apply([]Edit{set("a", "250m")})
		require.NoError(t, err)
		assert.Equal(t, want, string(after))
	}
}

func TestApplyRefuses(t *testing.T) {
	for before, cause := range map[string]string{
		"r: small":                          "r cannot hold requests.cpu",
		"r: [1]":                            "r cannot hold requests.cpu",
		"r: {requests: {cpu: [1]}}":         "cpu is not a single value",
		"r: {requests: {cpu: !!int 1}}":     "style",
		"r: { # a comment would be lost\n}": "style",
		`r: "a: 1\nb: 2"`:                   "written as a block",
	} {
		file, err := Parse("f.yaml", []byte(before))
		require.NoError(t, err)
		_, _, err = file.Apply(cpu)
		assert.ErrorContains(t, err, cause, before)
	}
}

func TestPathAsText(t *testing.T) {
	path := Path{"workers", 2, "annotations", "sidecar.istio.io/proxyCPU"}
	assert.Equal(t, `workers[2].annotations.sidecar\.istio\.io/proxyCPU`, path.String())
	parsed, err := ParsePath(path.String())
	require.NoError(t, err)
	assert.Equal(t, path, parsed)
	for _, bad := range []string{"", "a..b", "a[x]", "a[", "a."} {
		_, err := ParsePath(bad)
		assert.ErrorContains(t, err, "is not a key", bad)
	}
}
