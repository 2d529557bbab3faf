package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

const renderTimeout = 2 * time.Minute

// A Release is all that one render takes.
type Release struct {
	Name, Namespace string
	Chart           *Chart
	// Defaults take the place of values.yaml in the chart or its subcharts, by their ValuesFile.
	Defaults map[string][]byte
	// Values are the contents of values files, and Flags are such as --set=a=b.
	Values [][]byte
	Flags  []string
	// NoDefaults leaves out the chart's own values.yaml, as Flux does when it is given other files.
	NoDefaults bool
	// SkipSchema lets values pass that the chart's schema forbids, as probes may be.
	SkipSchema bool
}

// A Runner runs helm on copies of charts in a scratch folder, once for each input. It is safe for concurrent use.
type Runner struct {
	// Program is helm, and Flags are for each render.
	Program string
	Flags   []string
	Scratch string

	copies  checkout.Memo[string, error]
	renders checkout.Memo[string, render]
}

type render struct {
	objects []*manifest.Object
	err     error
}

// Render returns a release's objects. With again, it renders even what it has rendered before.
func (r *Runner) Render(ctx context.Context, release Release, again bool) ([]*manifest.Object, error) {
	dir := filepath.Join(r.Scratch, digest(release.Chart.Path, release.Defaults, release.NoDefaults, release.SkipSchema))
	if err := r.copies.Get(dir, func() error { return release.copy(release.Chart, dir) }); err != nil {
		return nil, err
	}
	run := func() render {
		objects, err := r.run(ctx, release, dir)
		return render{objects, err}
	}
	var result render
	if again {
		result = run()
	} else {
		result = r.renders.Get(digest(dir, release.Name, release.Namespace, release.Values, release.Flags), run)
	}
	return result.objects, result.err
}

func digest(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", values)))
}

var (
	schemaReference = regexp.MustCompile(`"\$(?:ref|dynamicRef|schema)"\s*:\s*"([^#"][^"]*)"`)
	standardDraft   = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema#?$`)
)

// refersOutside says that helm would fetch something to check values. The standard drafts are built into it.
func refersOutside(schema []byte) bool {
	for _, reference := range schemaReference.FindAllSubmatch(schema, -1) {
		if !standardDraft.Match(reference[1]) {
			return true
		}
	}
	return false
}

func (release Release) copy(chart *Chart, dir string) error {
	files := maps.Clone(chart.files)
	if defaults, replaced := release.Defaults[chart.ValuesFile()]; replaced {
		files["values.yaml"] = defaults
	}
	if release.NoDefaults && chart == release.Chart {
		delete(files, "values.yaml")
	}
	if release.SkipSchema || refersOutside(files["values.schema.json"]) {
		delete(files, "values.schema.json")
	}
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600)); err != nil {
			return err
		}
	}
	for _, sub := range chart.subcharts {
		if err := release.copy(sub.Chart, filepath.Join(dir, "charts", digest(sub.Path)[:16])); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) run(ctx context.Context, release Release, chart string) ([]*manifest.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	home, err := os.MkdirTemp(r.Scratch, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)
	cmd := exec.CommandContext(ctx, r.Program, "template", "--skip-tests", "--namespace="+cmp.Or(release.Namespace, "default"))
	for i, values := range release.Values {
		file := filepath.Join(home, fmt.Sprintf("values-%d.yaml", i))
		if err := os.WriteFile(file, values, 0o600); err != nil {
			return nil, err
		}
		cmd.Args = append(cmd.Args, "--values="+file)
	}
	cmd.Args = append(append(append(cmd.Args, r.Flags...), release.Flags...), "--", release.Name, chart)
	// With no plugins, repositories or kubeconfig, helm has nothing to run and nobody to call. It is too short-lived to need much collecting.
	cmd.Env = append(os.Environ(), "HELM_PLUGINS="+home, "HELM_NO_PLUGINS=1", "HELM_CONFIG_HOME="+home, "HELM_CACHE_HOME="+home,
		"HELM_DATA_HOME="+home, "HELM_DEBUG=false", "GOGC=400", "KUBECONFIG="+filepath.Join(home, "none"))
	output, err := Output(cmd, "render "+release.Chart.String())
	if err != nil {
		return nil, err
	}
	return release.decode(output)
}

// Output runs helm or helmfile, and turns its failure to do something into one line.
func Output(cmd *exec.Cmd, task string) ([]byte, error) {
	program := filepath.Base(cmd.Path)
	output, err := cmd.Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		said, _, _ := strings.Cut(strings.TrimPrefix(string(exit.Stderr), "Error: "), "Use --debug")
		return nil, errors.New(checkout.Redact(fmt.Sprintf("%s cannot %s: %s", program, task, cmp.Or(strings.Join(strings.Fields(said), " "), exit.String()))))
	} else if err != nil {
		return nil, &checkout.Problem{Cause: checkout.Redact(fmt.Sprintf("cannot run %s to %s: %v", program, task, err)), Remedy: "put " + program + " on your PATH", Kind: checkout.NoProgram}
	}
	return output, nil
}

func (release Release) decode(output []byte) ([]*manifest.Object, error) {
	var all []*manifest.Object
	for part := range bytes.SplitSeq(append([]byte("\n"), output...), []byte("\n---\n# Source: ")) {
		template, content, _ := bytes.Cut(part, []byte("\n"))
		objects, err := manifest.Decode(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", template, err)
		}
		for _, object := range objects {
			object.Template = string(template)
			if object.Namespace == "" || release.Namespace == "" && object.Namespace == "default" {
				object.Namespace = release.Namespace
			}
		}
		all = append(all, objects...)
	}
	return all, nil
}
