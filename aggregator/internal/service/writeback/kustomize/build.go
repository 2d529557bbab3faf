package kustomize

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A Builder runs the library on a checkout. It fetches nothing, and runs no plugin.
type Builder struct {
	Checkout *checkout.Checkout
	// Read returns a file as the build is to see it.
	Read func(name string) ([]byte, error)
	// Inflate renders an entry of a kustomization's helmCharts.
	Inflate func(k *Kustomization, index int) ([]*manifest.Object, error)
	// Skip is told what the build goes without.
	Skip func(*checkout.Problem)
}

// Build renders the kustomization in a folder, with an extension.
func (b Builder) Build(dir string, e Extension) ([]*manifest.Object, error) {
	return b.run(b.Checkout.Abs(dir), e, map[string][]byte{})
}

// Wrap renders a file or kustomization as a part of a folder that has the extension.
func (b Builder) Wrap(entry, dir string, e Extension) ([]*manifest.Object, error) {
	root := filepath.Join(b.Checkout.Abs(dir), ".snug")
	e.Components = slices.Clone(e.Components)
	for i, component := range e.Components {
		e.Components[i] = filepath.Join("..", component)
	}
	resource, _ := filepath.Rel(root, b.Checkout.Abs(entry)) // both are absolute
	return b.run(root, e, map[string][]byte{root + "/kustomization.yaml": fmt.Appendf(nil, "resources: [%q]", resource)})
}

// Amend applies an extension to objects.
func (b Builder) Amend(objects []*manifest.Object, e Extension) ([]*manifest.Object, error) {
	root := b.Checkout.Abs(".snug")
	return b.run(root, e, map[string][]byte{root + "/kustomization.yaml": []byte("resources: [objects.json]"), root + "/objects.json": encode(objects)})
}

func encode(objects []*manifest.Object) []byte {
	var stream bytes.Buffer
	for _, object := range objects {
		stream.WriteString("---\n")
		_ = json.NewEncoder(&stream).Encode(object.Fields) // they were decoded from JSON
	}
	return stream.Bytes()
}

// library guards the library's global state.
var library sync.Mutex

func (b Builder) run(root string, e Extension, virtual map[string][]byte) (objects []*manifest.Object, err error) {
	library.Lock()
	defer library.Unlock()
	// The library prints a note on each deprecated field at each build, and has no setting for that. It also panics on some bad patches.
	stderr := os.Stderr
	os.Stderr = nil
	defer func() {
		if os.Stderr = stderr; recover() != nil {
			objects, err = nil, errors.New("the Kustomize library crashes on it")
		}
	}()

	disk := &disk{FileSystem: filesys.MakeFsInMemory(), Builder: b, virtual: virtual, extension: e}
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // as Flux builds
	built, err := krusty.MakeKustomizer(options).Run(disk, root)
	if err = cmp.Or(disk.err, err); err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		content, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		decoded, err := manifest.Decode(content)
		if err != nil {
			return nil, err
		}
		objects = append(objects, decoded...)
	}
	return objects, nil
}

// disk is the checkout as the library sees it. The library only reads, by the two methods below.
type disk struct {
	filesys.FileSystem
	Builder
	virtual map[string][]byte
	// extension is for the first kustomization that is read.
	extension Extension
	// namespace is the outermost one so far, which the charts of bases inherit.
	namespace string
	// err is kept because the library takes any error with a kustomization for its absence.
	err error
}

func (d *disk) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = d.Checkout.Abs(d.Checkout.Real(name))
	if d.Checkout.IsDir(name) || d.virtual[name+"/kustomization.yaml"] != nil {
		return filesys.ConfirmedDir(name), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
}

func (d *disk) ReadFile(abs string) (content []byte, err error) {
	name := d.Checkout.Real(abs)
	content, isVirtual := d.virtual[abs]
	if !isVirtual {
		if content, err = d.Read(name); err != nil {
			return nil, err
		}
		if content = splice.WithoutSchemas(content); d.Checkout.IsTooLarge(name) {
			_, err = d.Checkout.Parse(name)
			d.err = cmp.Or(d.err, err)
			return nil, err
		}
	}
	if isKustomization(abs) {
		content, err = d.localKustomization(&Kustomization{File: name, Dir: d.Checkout.Real(filepath.Dir(abs))}, content)
	} else if bytes.Contains(content, []byte("builtin")) {
		err = checkPlugins(name, content)
	}
	d.err = cmp.Or(d.err, err)
	return content, err
}

func checkPlugins(name string, content []byte) error {
	parsed, err := splice.Parse(name, content)
	for i := 0; err == nil && i < parsed.Len(); i++ {
		if parsed.Get(i, "apiVersion").Text() == "builtin" {
			if err := checkLocal(name, parsed.Get(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

const vendorIt = "copy it into the repository"

func checkLocal(name string, document *splice.Node) error {
	for _, reference := range references(document) {
		if isRemote(reference) {
			return checkout.Position{File: name}.Problemf(vendorIt, "it needs %s, and snug fetches only charts", reference)
		}
	}
	return nil
}

// localKustomization leaves out remote bases and generator plugins, which only add objects, and renders charts beforehand.
func (d *disk) localKustomization(k *Kustomization, content []byte) ([]byte, error) {
	at := checkout.Position{File: k.File}
	if err := k.Unmarshal(content); err != nil {
		return nil, at.Wrap(err)
	}
	k.FixKustomization()
	d.extension.extend(&k.Kustomization)
	d.extension = Extension{}
	skip := func(entries []string, remedy, cause string, unwanted func(string) bool) []string {
		return slices.DeleteFunc(entries, func(entry string) bool {
			if unwanted(entry) {
				d.Skip(at.Problemf(remedy, cause, entry))
			}
			return unwanted(entry)
		})
	}
	k.Resources = skip(k.Resources, vendorIt, "rendered without %s, since snug fetches only charts", isRemote)
	k.Generators = skip(k.Generators, "", "rendered without %s, since snug runs no plugins", func(entry string) bool {
		apiVersion := d.Checkout.Tree(d.Checkout.Real(k.Dir, entry)).Get(0, "apiVersion")
		return apiVersion != nil && apiVersion.Text() != "builtin"
	})
	k.Validators = nil
	d.namespace = cmp.Or(d.namespace, k.Namespace)
	for i := range k.HelmCharts {
		k.HelmCharts[i].Namespace = cmp.Or(k.HelmCharts[i].Namespace, k.Namespace, d.namespace)
		objects, err := d.Inflate(k, i)
		if err != nil {
			d.Skip(at.Wrap(err))
			continue
		}
		name := fmt.Sprintf(".snug-chart-%d.json", i)
		d.virtual[filepath.Join(d.Checkout.Abs(k.Dir), name)] = encode(objects)
		k.Resources = append(k.Resources, name)
	}
	k.HelmCharts, k.HelmGlobals = nil, nil
	k.MetaData = cmp.Or(k.MetaData, &types.ObjectMeta{}) // or else the library may find it empty

	content, err := json.Marshal(k.Kustomization)
	if err != nil {
		return nil, err
	}
	parsed, err := splice.Parse(k.File, content)
	if err != nil {
		return nil, err
	}
	for _, plugin := range slices.Concat(k.Generators, k.Transformers) {
		if err := checkPlugins(k.File, []byte(plugin)); err != nil {
			return nil, err
		}
	}
	return content, checkLocal(k.File, parsed.Get(0))
}
