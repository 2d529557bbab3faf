package writeback

import (
	"context"
	"crypto/rand"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
	"github.com/snug-dev/snug/test/tools"
)

func (s *script) files() map[string]string {
	files := map[string]string{}
	require.NoError(s.t, fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = s.read(name)
		}
		return err
	}))
	return files
}

func TestFilesStayAsTheirEditorsSavedThem(t *testing.T) {
	t.Parallel()
	text := readScript(t, "repo")
	clean := load(t, text, "helm")
	before, workloads := clean.files(), clean.advise(clean.deploy())
	want := clean.prepare(workloads)
	require.NoError(t, want.Write())

	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for name, save := range map[string]func(string) string{
		"Notepad":           func(text string) string { return "\uFEFF" + crlf(strings.TrimSuffix(text, "\n")) },
		"PowerShell":        func(text string) string { return utf16(unicode.LittleEndian, crlf(text)) },
		"big-endian UTF-16": func(text string) string { return utf16(unicode.BigEndian, text) },
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, text, "helm")
			for file, content := range before {
				s.write(file, save(content))
			}
			plan := s.prepare(workloads)
			assert.Equal(t, want.Results, plan.Results)
			if name == "Notepad" {
				check := exec.Command("git", "apply", "--check", "-")
				check.Dir, check.Stdin = s.dir, strings.NewReader(plan.Diff())
				_, err := tools.Output(check)
				assert.NoError(t, err)
			}
			require.NoError(t, plan.Write())
			for file, content := range clean.files() {
				if _, existed := before[file]; existed {
					assert.Equal(t, save(content), s.read(file), file)
				} else {
					assert.Equal(t, strings.Contains(save("\n\n"), "\r"), strings.Contains(s.read(file), "\r\n"), file)
				}
			}
		})
	}
}

const overlayScript = `use kustomize .
deploy shop kubectl kustomize prod
advise prod-api app 100m -
advise prod-worker app 100m -
`

func TestWriteKeepsModesAndLinks(t *testing.T) {
	s := load(t, overlayScript, "helm")
	patch, target := filepath.Join(s.dir, "prod/api.yaml"), filepath.Join(s.dir, "prod/sizes.yaml")
	require.NoError(t, os.Rename(patch, target))
	require.NoError(t, os.Symlink("sizes.yaml", patch))
	require.NoError(t, os.Chmod(target, 0o640))
	count := len(s.files())

	require.NoError(t, s.prepare(s.advise(s.deploy())).Write())
	assert.Contains(t, s.read("prod/api.yaml"), "cpu: 100m")
	assert.Len(t, s.files(), count+1, "only the worker's patch is new")
	info, err := os.Lstat(target)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o640), info.Mode())
}

func TestNothingIsWrittenIfAFileChangedMeanwhile(t *testing.T) {
	for _, file := range []string{"prod/kustomization.yaml", "prod/prod-worker-deployment-resources.yaml"} {
		s := load(t, overlayScript, "helm")
		plan := s.prepare(s.advise(s.deploy()))
		s.write(file, "# a colleague's\n")
		before := s.files()
		assert.ErrorContains(t, plan.Write(), file+" has changed since snug read it")
		assert.Equal(t, before, s.files())
	}
}

func TestNothingIsWrittenOutsideTheDirectory(t *testing.T) {
	t.Run("a base", func(t *testing.T) {
		s := load(t, overlayScript, "helm")
		workloads, before := s.advise(s.deploy()), s.files()
		plan, err := Prepare(t.Context(), filepath.Join(s.dir, "prod"), workloads, s.options)
		require.NoError(t, err)
		require.NoError(t, plan.Write())
		assert.Empty(t, newJob(s.advise(s.deploy())[1], &Result{}).changedContainers())
		assert.Equal(t, before["base/worker.yaml"], s.read("base/worker.yaml"))
	})
	t.Run("a link", func(t *testing.T) {
		s := load(t, "use plain\ndeploy shop cat plain/mail.yaml\nadvise mail app 100m -\n-- repo/README --\n", "helm")
		require.NoError(t, os.Symlink("../plain/mail.yaml", filepath.Join(s.dir, "repo/mail.yaml")))
		plan, err := Prepare(t.Context(), filepath.Join(s.dir, "repo"), s.advise(s.deploy()), s.options)
		require.NoError(t, err)
		assert.ErrorContains(t, plan.Results[0].Refusal, "../plain/mail.yaml: the file is outside the directory")
		assert.Empty(t, plan.Diff())
	})
	t.Run("a folder that becomes a link", func(t *testing.T) {
		s, outside := load(t, overlayScript, "helm"), filepath.Join(t.TempDir(), "prod")
		plan := s.prepare(s.advise(s.deploy()))
		require.NoError(t, os.Rename(filepath.Join(s.dir, "prod"), outside))
		require.NoError(t, os.Symlink(outside, filepath.Join(s.dir, "prod")))
		assert.ErrorContains(t, plan.Write(), "escapes")
		assert.NotContains(t, s.read("prod/api.yaml"), "100m")
	})
}

func TestRenderingFetchesNothingAndRunsNoPlugin(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	for fields, want := range map[string]string{
		"resources: [../base, URL/a.yaml, URL/org/repo//b]":         "rendered without URL/a.yaml, since snug fetches only charts",
		"resources: [../base, URL]\npatches: [{path: remote.yaml}]": "snug fetches only charts, and then: no resource matches",
		"generators: [plugin.yaml]":                                 "rendered without plugin.yaml, since snug runs no plugins",
		"helmCharts: [{name: other, repo: 'URL'}]":                  "the chart other is in URL",
		"components: [URL/org/repo]":                                "): prod/kustomization.yaml: it needs URL/org/repo",
		"patches: [{path: 'URL'}]":                                  "): prod/kustomization.yaml: it needs URL",
		"configMapGenerator: [{name: a, files: ['a=URL']}]":         "): prod/kustomization.yaml: it needs URL",
		"transformers: [builtin.yaml]":                              "): prod/builtin.yaml: it needs URL",
		"transformers: ['{apiVersion: builtin, path: \"URL\"}']":    "): prod/kustomization.yaml: it needs URL",
		"transformers: [plugin.yaml]":                               "): prod/kustomization.yaml: ",
	} {
		local := strings.NewReplacer("URL", server.URL).Replace
		s := load(t, overlayScript, "helm")
		workloads := s.advise(s.deploy())
		s.write("prod/kustomization.yaml", local("namespace: shop\nnamePrefix: prod-\n"+fields+"\n"))
		if !strings.HasPrefix(fields, "resources") {
			s.write("prod/kustomization.yaml", s.read("prod/kustomization.yaml")+"resources: [../base]\n")
		}
		s.write("prod/remote.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: remote}\n")
		s.write("prod/builtin.yaml", local("{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: 'URL'}"))
		s.write("prod/plugin.yaml", "apiVersion: a.io/v1\nkind: A\nmetadata:\n  name: a\n  annotations:\n"+
			"    config.kubernetes.io/function: 'exec: {path: ./plugin}'\n")
		ran := filepath.Join(s.dir, "ran")
		require.NoError(t, os.WriteFile(filepath.Join(s.dir, "prod/plugin"), []byte("#!/bin/sh\ntouch "+ran), 0o755))
		assert.Contains(t, outcome(s.prepare(workloads), workloads), local(want), fields)
		assert.NoFileExists(t, ran)
	}

	s := load(t, "use charts/web\ndeploy shop helm template web charts/web -f charts/web/values-prod.yaml\nadvise web app 2 -\n", "helm")
	workloads := s.advise(s.deploy())
	s.write("charts/web/values.schema.json", `{"properties": {"resources": {"$ref": "`+server.URL+`/schema.json"}}}`)
	assert.Len(t, s.prepare(workloads).Results[0].Edits, 1)
	assert.Zero(t, requests.Load())
}

func TestWithoutHelmTheRestGoesOn(t *testing.T) {
	s := load(t, readScript(t, "repo"), "helm")
	workloads := s.advise(s.deploy())
	s.options.Helm = filepath.Join(t.TempDir(), "helm")
	got := outcome(s.prepare(workloads), workloads)
	assert.Contains(t, got, "plain/mail.yaml:25 app cpu request: 1 → 600m")
	assert.Equal(t, 7, strings.Count(got, "put helm on your PATH"), got)
}

func TestChartsSeeTheClustersVersionAndAPIs(t *testing.T) {
	s := load(t, "use charts/cache\ndeploy shop helm template cache charts/cache\nadvise cache cache 100m -\n", "helm")
	workloads := s.advise(s.deploy())
	s.write("charts/cache/templates/needs.yaml",
		`{{ if not (and (.Capabilities.APIVersions.Has "a.io/v1") (eq .Capabilities.KubeVersion.Minor "99")) }}{{ fail "too old" }}{{ end }}`)
	assert.ErrorContains(t, s.prepare(workloads).Results[0].Refusal, "too old")
	s.options.KubeVersion, s.options.APIVersions = "v1.99.0-eks.1", []string{"a.io/v1"}
	assert.NotEmpty(t, s.prepare(workloads).Results[0].Edits)
}

func TestPrepareFails(t *testing.T) {
	_, err := Prepare(t.Context(), "writeback.go", nil, Options{})
	assert.ErrorContains(t, err, "writeback.go is not a directory")
	_, err = Prepare(t.Context(), t.TempDir(), nil, Options{Hints: []Hint{{Path: "prod"}}})
	assert.ErrorContains(t, err, "prod does not exist")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Prepare(ctx, "testdata/repo", nil, Options{})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestParseHint(t *testing.T) {
	hint, err := ParseHint("workload=shop/web, release=r,chart=c,values=a,values=b,path=p,container=app,key=workers[0].size")
	require.NoError(t, err)
	assert.Equal(t, Hint{
		Workload: "shop/web", Release: "r", Chart: "c", Values: []string{"a", "b"}, Path: "p",
		Container: "app", Key: splice.Path{"workers", 0, "size"},
	}, hint)
	for text, cause := range map[string]string{
		"overlays/prod": "is not workload=", "path=": "with a value", "path=a,path=b": "twice", "key=a,key=b": "twice",
		"key=a..b": "is not a key", "workload=web": "names no path", "path=a,container=b": "needs key=",
	} {
		_, err := ParseHint(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestAReadOnlyFileIsRefusedAndTheOthersGoOn(t *testing.T) {
	s := load(t, overlayScript, "helm")
	require.NoError(t, os.Chmod(filepath.Join(s.dir, "prod/api.yaml"), 0o444))
	before, plan := s.read("prod/api.yaml"), s.prepare(s.advise(s.deploy()))
	require.NoError(t, plan.Write())
	assert.ErrorContains(t, plan.Results[0].Refusal, "prod/api.yaml: the file is read-only")
	assert.Equal(t, before, s.read("prod/api.yaml"))
	assert.NotEmpty(t, plan.Results[1].Edits)
}

func TestFilesKeepTheirOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	s := load(t, overlayScript, "helm")
	for _, name := range []string{"prod", "prod/api.yaml"} {
		require.NoError(t, os.Chown(filepath.Join(s.dir, name), 1234, 5678))
	}
	require.NoError(t, s.prepare(s.advise(s.deploy())).Write())
	for _, name := range []string{"prod/api.yaml", "prod/prod-worker-deployment-resources.yaml"} {
		var stat unix.Stat_t
		require.NoError(t, unix.Stat(filepath.Join(s.dir, name), &stat))
		assert.Equal(t, []uint32{1234, 5678}, []uint32{stat.Uid, stat.Gid}, name)
		assert.Contains(t, s.read(name), "100m")
	}
}

func TestTheNextRunRemovesWhatAKilledOneLeft(t *testing.T) {
	s := load(t, overlayScript, "helm")
	t.Setenv("TMPDIR", t.TempDir())
	running, end, err := checkout.Scratch()
	require.NoError(t, err)
	defer end()
	killed, draft := running+"-killed", "base/.snug-"+rand.Text()
	require.NoError(t, os.CopyFS(killed, os.DirFS(running)))
	s.write(draft, "half a file")
	s.write("base/.snug-notes", "the user's")

	require.NoError(t, s.prepare(nil).Write())
	assert.NotContains(t, s.files(), draft)
	assert.Contains(t, s.files(), "base/.snug-notes")
	left, err := filepath.Glob(filepath.Join(os.TempDir(), "snug-*"))
	require.NoError(t, err)
	assert.Equal(t, []string{running}, left)
}

func TestSchemasAndLargeFilesAreNotParsed(t *testing.T) {
	s := load(t, overlayScript, "helm")
	workloads := s.advise(s.deploy())
	// A parser would stop at the schema's lines, which are not valid.
	crd := "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.example.com}\nspec:\n  versions:\n" +
		"  - schema:\n      openAPIV3Schema:\n" + strings.Repeat("        field: description: of: it\n", 200_000) + "    name: v1\n---\n"
	s.write("prod/api.yaml", strings.Replace(s.read("prod/api.yaml"), "cpu: 2", "cpu: 2 # stays", 1))
	s.write("base/api.yaml", crd+s.read("base/api.yaml"))
	s.write("data.yaml", strings.Repeat("- [1, 2]\n", 1<<20))
	deep := strings.Repeat("d/", 40)
	s.write(deep+"api.yaml", s.read("base/worker.yaml"))

	plan := s.prepare(workloads)
	assert.Contains(t, plan.Diff(), "cpu: 100m # stays")
	require.Len(t, plan.Skipped, 2)
	assert.EqualError(t, plan.Skipped[0], deep[:2*33-1]+": it is more than 32 folders deep")
	assert.EqualError(t, plan.Skipped[1], "data.yaml: it has more than 4Mi of YAML")
}
