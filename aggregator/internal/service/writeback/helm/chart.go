// Package helm reads charts, and renders them with the user's own helm.
package helm

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	largestChart    = 100 * unit.Mi // unpacked, as in helm
	deepestSubchart = 10
)

// A Chart is held in memory with its dependencies, whether they were folders or archives.
type Chart struct {
	// Path is its folder or archive in the checkout.
	Path          string
	Name, Version string

	packed, isLibrary bool
	known             checkout.Memo[string, bool]
	files             map[string][]byte
	subcharts         []subchart
	defaults          map[string]any
	uses              checkout.Memo[string, uses]
}

type subchart struct {
	*Chart
	// key holds its values in its parent's: its alias or its name.
	key string
}

// A Getter returns the file of a chart's archive.
type Getter func(Remote) (string, error)

// Absent stands for a chart that has not been fetched.
func Absent(name string) *Chart { return &Chart{Name: name, packed: true} }

// A loader reads charts. With no Getter, it leaves the dependencies that are not at hand empty.
type loader struct {
	*checkout.Checkout
	get Getter
}

// Load reads a chart's folder or archive. A dependency that has not been built is read from its file:// path, or else from get.
func Load(c *checkout.Checkout, name string, get Getter) (*Chart, error) {
	return load(loader{c, get}, name, 0)
}

func load(c loader, name string, depth int) (*Chart, error) {
	name = c.Real(name)
	if !c.IsDir(name) {
		archive, err := c.Read(name)
		if err != nil {
			return nil, err
		}
		return unpack(c, name, archive, depth)
	}
	chart := &Chart{Path: name, files: map[string][]byte{}}
	for _, file := range c.List(name) {
		inner := []string{file}
		if c.IsDir(file) { // a link, which helm follows
			inner = c.List(file)
		}
		for _, file := range inner {
			if content, err := c.Read(file); err == nil {
				chart.files[strings.TrimPrefix(file, name+"/")] = content
			}
		}
	}
	return chart, chart.link(c, depth)
}

func unpack(c loader, name string, archive []byte, depth int) (*Chart, error) {
	chart := &Chart{Path: name, packed: true, files: map[string][]byte{}}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	for entries := tar.NewReader(io.LimitReader(unzipped, int64(largestChart))); err == nil; {
		var header *tar.Header
		if header, err = entries.Next(); errors.Is(err, io.EOF) {
			return chart, chart.link(c, depth)
		} else if err != nil {
			break
		}
		if _, file, _ := strings.Cut(header.Name, "/"); header.Typeflag == tar.TypeReg && fs.ValidPath(file) {
			chart.files[file], err = io.ReadAll(entries)
		}
	}
	return nil, checkout.Position{File: name}.Problemf("", "not a chart's archive of at most %s: %v", largestChart, err)
}

// link reads Chart.yaml, and makes subcharts of the files under charts/.
func (chart *Chart) link(c loader, depth int) error {
	at := checkout.Position{File: path.Join(chart.Path, "Chart.yaml")}
	for name, content := range chart.files {
		if strings.HasPrefix(name, "crds/") {
			chart.files[name] = splice.WithoutSchemas(content)
		}
	}
	metadata := Values(chart.files["Chart.yaml"])
	chart.Name, chart.Version = manifest.Text(metadata, "name"), manifest.Text(metadata, "version")
	chart.isLibrary = metadata["type"] == "library"
	if chart.Name == "" || depth > deepestSubchart {
		return at.Problemf("", "this is no chart that helm can read")
	}
	vendored, err := chart.takeVendored(c, depth)
	if err != nil {
		return err
	}
	unlisted := slices.Clone(vendored)
	for i, dependency := range manifest.List(Merge(metadata, Values(chart.files["requirements.yaml"])), "dependencies") {
		name := manifest.Text(dependency, "name")
		named := func(sub *Chart) bool { return sub.Name == name }
		if !slices.ContainsFunc(vendored, named) {
			sub, err := chart.dependency(c, dependency, depth+1)
			if err != nil {
				if entry := c.Tree(at.File).Get(0, "dependencies", i); entry != nil {
					at.Line = entry.Line
				}
				return at.Wrap(err)
			}
			vendored = append(vendored, sub)
		}
		for _, sub := range vendored {
			if named(sub) {
				chart.subcharts = append(chart.subcharts, subchart{sub, cmp.Or(manifest.Text(dependency, "alias"), name)})
			}
		}
		unlisted = slices.DeleteFunc(unlisted, named)
	}
	for _, sub := range unlisted {
		chart.subcharts = append(chart.subcharts, subchart{sub, sub.Name})
	}
	inherited := map[string]any{}
	for _, sub := range chart.subcharts {
		inherited[sub.key] = sub.defaults
	}
	chart.defaults = Merge(inherited, Values(chart.files["values.yaml"]))
	return nil
}

func (chart *Chart) dependency(c loader, entry any, depth int) (*Chart, error) {
	remote := Remote{Repository: manifest.Text(entry, "repository"), Name: manifest.Text(entry, "name"), Version: manifest.Text(entry, "version")}
	if dir, local := strings.CutPrefix(remote.Repository, "file://"); local {
		return load(c, path.Join(chart.Path, dir), depth)
	} else if c.get == nil {
		return Absent(remote.Name), nil
	}
	for _, locked := range manifest.List(Merge(Values(chart.files["requirements.lock"]), Values(chart.files["Chart.lock"])), "dependencies") {
		if manifest.Text(locked, "name") == remote.Name && !IsExact(remote.Version) {
			remote.Version = manifest.Text(locked, "version")
		}
	}
	archive, err := c.get(remote)
	if err != nil {
		return nil, err
	}
	return load(c, archive, depth)
}

func (chart *Chart) takeVendored(c loader, depth int) ([]*Chart, error) {
	var vendored []*Chart
	all := maps.Clone(chart.files)
	maps.DeleteFunc(chart.files, func(name string, _ []byte) bool { return strings.HasPrefix(name, "charts/") })
	for _, name := range slices.Sorted(maps.Keys(all)) {
		var sub *Chart
		var err error
		if packed, _ := path.Match("charts/[^._]*.tgz", name); packed {
			sub, err = unpack(c, path.Join(chart.Path, name), all[name], depth+1)
		} else if folder, _ := path.Match("charts/[^._]*/Chart.yaml", name); folder {
			sub = &Chart{Path: c.Real(chart.Path, path.Dir(name)), packed: chart.packed, files: map[string][]byte{}}
			for file, content := range all {
				if inner, inside := strings.CutPrefix(file, path.Dir(name)+"/"); inside {
					sub.files[inner] = content
				}
			}
			err = sub.link(c, depth+1)
		} else {
			continue
		}
		if err != nil {
			return nil, err
		}
		vendored = append(vendored, sub)
	}
	return vendored, nil
}

// String is its folder, or the name and version in its archive.
func (chart *Chart) String() string {
	if chart.packed {
		return chart.Name + " " + chart.Version
	}
	return chart.Path
}

// ValuesFile is the chart's own values.yaml in the checkout, or empty for an archive.
func (chart *Chart) ValuesFile() string {
	if chart.packed {
		return ""
	}
	return path.Join(chart.Path, "values.yaml")
}

// File returns one of the chart's own files, and whether it has it.
func (chart *Chart) File(name string) ([]byte, bool) {
	content, found := chart.files[path.Clean(name)]
	return content, found
}

// All returns the chart and its subcharts, at any depth.
func (chart *Chart) All() []*Chart {
	all := []*Chart{chart}
	for _, sub := range chart.subcharts {
		all = append(all, sub.All()...)
	}
	return all
}

// Wraps says whether it has a subchart of a name.
func (chart *Chart) Wraps(name string) bool {
	return slices.ContainsFunc(chart.subcharts, func(sub subchart) bool { return sub.Name == name })
}

// IsLabelled says whether the chart or a subchart would give its objects a helm.sh/chart label such as web-1.2.0, in any version.
func (chart *Chart) IsLabelled(label string) bool {
	return subchart{chart, chart.Name}.isLabelled(label)
}

func (s subchart) isLabelled(label string) bool {
	version, found := strings.CutPrefix(label+"-0", s.key+"-")
	version = strings.TrimPrefix(version, "v")
	return found && version != "" && version[0] <= '9' ||
		slices.ContainsFunc(s.subcharts, func(sub subchart) bool { return sub.isLabelled(label) })
}

var deployer = regexp.MustCompile(`(?m)^kind: *"?(Application|ApplicationSet|HelmRelease|Kustomization)\b`)

// MakesDeployers says whether it has a template for an object by which Flux or Argo CD deploys more.
func (chart *Chart) MakesDeployers() bool {
	for name, content := range chart.files {
		if strings.HasPrefix(name, "templates/") && deployer.Match(content) {
			return true
		}
	}
	return chart.Name == "argocd-apps" || slices.ContainsFunc(chart.subcharts, subchart.MakesDeployers)
}

// Defaults returns the values of the chart over those of its subcharts.
func (chart *Chart) Defaults() map[string]any { return chart.defaults }

// Template finds the file that helm names as NAME/charts/SUB/templates/FILE, and the line of the first of the words that it has.
func (chart *Chart) Template(name string, words ...string) checkout.Position {
	_, name, _ = strings.Cut(name, "/")
	for _, sub := range chart.subcharts {
		if strings.HasPrefix(name, fmt.Sprintf("charts/%s/", sub.key)) {
			return sub.Template(strings.TrimPrefix(name, "charts/"), words...)
		}
	}
	at := checkout.Position{File: path.Join(chart.Path, name)}
	for _, word := range words {
		if before, _, found := strings.Cut(string(chart.files[name]), word); found {
			at.Line = strings.Count(before, "\n") + 1
			break
		}
	}
	return at
}
