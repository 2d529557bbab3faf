package source

import (
	"bytes"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/kustomize"
)

// A Repo knows what each file of a checkout is.
type Repo struct {
	*checkout.Checkout
	// YAML are the valid YAML and JSON files outside charts' templates, and Invalid has the others.
	YAML    []string
	Invalid []*checkout.Problem

	helm           *helm.Runner
	manifests      []string
	overlays       []string
	charts         []string
	namedCharts    []string
	users          map[string][]*kustomize.Kustomization
	tops           []*Source
	kustomizations checkout.Memo[string, *kustomize.Kustomization]
	extra          checkout.Memo[string, *Source]
	loaded         checkout.Memo[string, loadedChart]
}

// Scan reads a checkout.
func Scan(c *checkout.Checkout, runner *helm.Runner) *Repo {
	r := &Repo{Checkout: c, helm: runner, users: map[string][]*kustomize.Kustomization{}}
	var files []string
	all := slices.DeleteFunc(c.List("."), r.isInsideChart)
	for _, name := range all {
		switch extension := strings.ToLower(path.Ext(name)); {
		case path.Base(name) == "Chart.yaml":
			r.charts = append(r.charts, path.Dir(name))
		case extension == ".tgz":
			r.charts = append(r.charts, name)
		case extension == ".yaml" || extension == ".yml" || path.Base(name) == "Kustomization",
			extension == ".json" && r.contains(name, `"apiVersion"`):
			files = append(files, c.Real(name))
		}
	}
	slices.Sort(files)
	files = slices.Compact(files)
	Each(files, func(name string) { c.Tree(name) })
	for _, name := range files {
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
	content, _ := r.Read(name)
	return bytes.Contains(content, []byte(text))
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
	if _, err := r.Parse(name); err != nil {
		r.Invalid = append(r.Invalid, checkout.Position{File: name}.Wrap(err))
	} else {
		r.YAML = append(r.YAML, name)
	}
	if k := r.kustomization(path.Dir(name)); r.isKustomization(name) {
		for _, used := range k.Uses {
			r.users[used] = append(r.users[used], k)
		}
		if !k.IsComponent() {
			r.overlays = append(r.overlays, k.Dir)
		}
	} else if r.Tree(name) != nil && r.contains(name, "apiVersion") {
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

// isBase says whether a folder is a kustomization that builds on no other, and that an overlay elsewhere builds on.
func (r *Repo) isBase(dir string) bool {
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
	return r.isBase(dir) || dir != "." && Within(dir, ".") && r.InBase(dir)
}

// entries returns a file or overlay, or in the place of a kustomization that only gathers others, those.
func (r *Repo) entries(name string) []string {
	k := r.kustomization(name)
	if k == nil || !k.OnlyLists() || slices.ContainsFunc(k.Uses, func(used string) bool {
		return len(r.users[used]) > 1 || !Within(used, ".") || r.isBase(used) || r.closure(used, map[string]bool{})[name]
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
