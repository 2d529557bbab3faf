package helm

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// Embedded is the key of a release in a State that has the content of each entry of its values, if any is a template.
const Embedded = "embeddedValues"

// A Helmfile runs the user's helmfile, which runs whatever hooks and commands its files name.
type Helmfile struct{ Program, Helm, Scratch string }

// A State is one file of a helmfile, with its templates filled in.
type State struct {
	File   string
	Fields map[string]any
}

// IsEnabled says whether a release has no condition, or one that holds.
func (s State) IsEnabled(release any) bool {
	value := s.Fields["renderedvalues"]
	for key := range strings.SplitSeq(manifest.Text(release, "condition"), ".") {
		value = manifest.Get(value, key)
	}
	return value != false
}

// Build returns the states of a helmfile as they would be after some changes.
func (h Helmfile) Build(ctx context.Context, c *checkout.Checkout, changes checkout.Changes, file, environment string) ([]State, error) {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	scratch, err := os.MkdirTemp(h.Scratch, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// With this in the place of every chart, helmfile pulls none.
	standIn := filepath.Join(h.Scratch, "stand-in")
	if err := errors.Join(os.MkdirAll(standIn, 0o700), os.WriteFile(filepath.Join(standIn, "Chart.yaml"), nil, 0o600)); err != nil {
		return nil, err
	}
	dir := c.Abs(".")
	if len(changes) > 0 {
		if dir, err = c.Mirror(scratch, filepath.Dir(file), changes); err != nil {
			return nil, err
		}
	}
	build := func(flags ...string) ([]State, error) {
		cmd := exec.CommandContext(ctx, h.Program, append([]string{
			"build", "--file=" + filepath.Join(dir, file), "--environment=" + environment, "--helm-binary=" + h.Helm, "--chart=" + standIn,
		}, flags...)...)
		if cmd.Dir = filepath.Join(dir, filepath.Dir(file)); filepath.Base(cmd.Dir) == "helmfile.d" {
			cmd.Dir = filepath.Dir(cmd.Dir)
		}
		output, err := Output(cmd, "build "+file)
		if err != nil {
			return nil, err
		}
		return readStates(output, dir)
	}
	states, err := build()
	if err != nil || !slices.ContainsFunc(states, State.hasTemplates) {
		return states, err
	}
	embedded, err := build("--embed-values")
	for _, state := range states {
		if i := slices.IndexFunc(embedded, func(other State) bool { return other.File == state.File }); i >= 0 {
			state.embed(c, embedded[i])
		}
	}
	return states, err
}

func readStates(output []byte, dir string) ([]State, error) {
	var states []State
	for _, part := range bytes.Split(output, []byte("---\n#  Source: "))[1:] {
		source, content, _ := bytes.Cut(part, []byte("\n"))
		file, err := filepath.Rel(dir, string(source))
		if states = append(states, State{file, Values(content)}); err != nil || Values(content) == nil {
			return nil, errors.New("snug cannot read what helmfile build prints")
		}
	}
	slices.SortStableFunc(states, func(a, b State) int { return strings.Compare(a.File, b.File) })
	return states, nil
}

func (s State) hasTemplates() bool {
	return slices.ContainsFunc(manifest.List(s.Fields, "releases"), func(release any) bool {
		return slices.ContainsFunc(manifest.List(release, "values"), func(name any) bool { return strings.HasSuffix(manifest.Text(name), ".gotmpl") })
	})
}

// embed puts the contents at the indexes of their entries. Helmfile leaves out those of missing files.
func (s State) embed(c *checkout.Checkout, from State) {
	for i, release := range manifest.List(s.Fields, "releases") {
		contents := slices.Clone(manifest.List(from.Fields, "releases", i, "values"))
		for j, entry := range manifest.List(release, "values") {
			if name := manifest.Text(entry); name != "" && !strings.Contains(name, "::") && j <= len(contents) && !c.Exists(c.Real(filepath.Dir(s.File), name)) {
				contents = slices.Insert(contents, j, nil)
			}
		}
		manifest.Map(release)[Embedded] = contents
	}
}
