package source

import (
	"bytes"
	"context"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
)

// Settings say what is looked for in a checkout, and with what it is rendered.
type Settings struct {
	Needs []Need
	// NamedCharts stand in for remote ones of the same name. Paths, if there are any, are where helmfiles may be run.
	NamedCharts, Paths []string
	// Environment is that of the helmfiles. Without one, none is run.
	Environment string

	Helm     *helm.Runner
	Fetcher  *helm.Fetcher
	Helmfile helm.Helmfile
}

// A Repo knows what each file of a checkout is.
type Repo struct {
	*checkout.Checkout
	Settings

	top     string
	remotes []string
	// files are the YAML and JSON files outside charts' templates.
	files, manifests, overlays, charts, terraform []string

	users          map[string][]*kustomize.Kustomization
	tops           []*Source
	installers     func() []Installer
	summaries      checkout.Memo[string, summary]
	kustomizations checkout.Memo[string, *kustomize.Kustomization]
	holders        checkout.Memo[string, []string]
	listed         checkout.Memo[string, []string]
	extra          checkout.Memo[string, *Source]
	awake          checkout.Memo[*Source, *Output]
	loaded         checkout.Memo[chartKey, loadedChart]
}

// Scan sorts the files of a checkout. It parses only the kustomizations.
func Scan(ctx context.Context, c *checkout.Checkout) *Repo {
	r := &Repo{Checkout: c, top: c.Top(), remotes: c.Remotes(ctx), users: map[string][]*kustomize.Kustomization{}}
	r.installers = sync.OnceValue(r.findInstallers)
	for _, name := range slices.DeleteFunc(c.List("."), r.isInsideChart) {
		switch extension := strings.ToLower(path.Ext(name)); {
		case path.Base(name) == "Chart.yaml":
			r.charts = append(r.charts, path.Dir(name))
		case extension == ".tgz":
			r.charts = append(r.charts, name)
		case extension == ".tf":
			r.terraform = append(r.terraform, name)
		case slices.Contains([]string{".yaml", ".yml", ".json", ".gotmpl"}, extension) || path.Base(name) == "Kustomization":
			r.files = append(r.files, c.Real(name))
		}
	}
	slices.Sort(r.files)
	r.files = slices.Compact(r.files)
	Each(r.files, func(name string) { r.summary(name) })
	for _, name := range r.files {
		r.sort(name)
	}
	return r
}

// Each calls a function for each item, on all cores.
func Each[T any](items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		group.Go(func() error { do(item); return nil })
	}
	_ = group.Wait()
}

func (r *Repo) contains(name, text string) bool {
	return bytes.Contains(r.Glance(name), []byte(text))
}

func (r *Repo) isInsideChart(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if slices.Contains([]string{"templates", "charts", "crds", "files"}, path.Base(dir)) && r.Exists(path.Join(dir, "../Chart.yaml")) {
			return true
		}
	}
	return false
}

func (r *Repo) sort(name string) {
	if k := r.kustomization(path.Dir(name)); r.isKustomization(name) {
		for _, used := range k.Uses {
			r.users[used] = append(r.users[used], k)
		}
		if !k.IsComponent() {
			r.overlays = append(r.overlays, k.Dir)
		}
	} else if r.summary(name).isManifest && !r.summary(name).hasReleases && path.Ext(name) != ".gotmpl" {
		r.manifests = append(r.manifests, name)
	}
}

func (r *Repo) kustomization(dir string) *kustomize.Kustomization {
	return r.kustomizations.Get(dir, func() *kustomize.Kustomization { return kustomize.Load(r.Checkout, dir) })
}

func (r *Repo) isKustomization(file string) bool {
	k := r.kustomization(path.Dir(file))
	return k != nil && k.File == file
}

// Within says whether a file or folder is another or is below it.
func Within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, dir+"/") || dir == "." && !strings.HasPrefix(name+"/", "../")
}

// closure adds a file or kustomization to a set, with all that it uses.
func (r *Repo) closure(name string, set map[string]bool) map[string]bool {
	if !set[name] {
		set[name] = true
		if k := r.kustomization(name); k != nil {
			set[k.File] = true
			for _, used := range k.Uses {
				r.closure(used, set)
			}
		}
	}
	return set
}

// filesOf returns the files that a manifest or overlay may read, with the values of its local charts.
func (r *Repo) filesOf(entry string, components ...string) map[string]bool {
	names, files := r.closure(entry, map[string]bool{}), map[string]bool{}
	for _, component := range components {
		r.closure(component, names)
	}
	for name := range names {
		if k := r.kustomization(name); k != nil {
			for _, chart := range k.HelmCharts {
				files[r.Real(chartHome(k), chart.Name, "values.yaml")] = false
			}
		} else {
			files[name] = true
		}
	}
	return files
}

func (r *Repo) glob(pattern string) []string {
	names, _ := filepath.Glob(r.Abs(pattern)) // a bad pattern matches nothing
	for i, name := range names {
		names[i] = r.Real(name)
	}
	return names
}

// IsBase says whether a folder is a kustomization that builds on no other, and that an overlay elsewhere builds on.
func (r *Repo) IsBase(dir string) bool {
	k := r.kustomization(dir)
	if k == nil || k.IsComponent() {
		return false
	}
	for used := range r.closure(dir, map[string]bool{}) {
		if !Within(used, dir) {
			return false
		}
	}
	return slices.ContainsFunc(r.users[dir], func(user *kustomize.Kustomization) bool {
		return !Within(dir, user.Dir) && !user.OnlyLists() || strings.Contains("/"+dir, "/base")
	})
}

// InBase says whether a file is part of a base.
func (r *Repo) InBase(file string) bool {
	dir := path.Dir(file)
	return r.IsBase(dir) || dir != "." && Within(dir, ".") && r.InBase(dir)
}

// entries returns a file or overlay, or in the place of a kustomization that only gathers others, those.
func (r *Repo) entries(name string) []string {
	k := r.kustomization(name)
	if k == nil || !k.OnlyLists() || slices.ContainsFunc(k.Uses, func(used string) bool {
		return len(r.users[used]) > 1 || !Within(used, ".") || r.IsBase(used) || r.closure(used, map[string]bool{})[name]
	}) {
		return []string{name}
	}
	var entries []string
	for _, used := range k.Uses {
		entries = append(entries, r.entries(used)...)
	}
	return entries
}

// Lists says whether a kustomization, named by its folder or its file, only gathers an entry with others.
func (r *Repo) Lists(name, entry string) bool {
	if r.isKustomization(name) {
		name = path.Dir(name)
	}
	return slices.Contains(r.entries(name), entry)
}
