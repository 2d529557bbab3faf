// Package kustomize reads kustomizations, builds them with the Kustomize library, and writes new patches for them.
package kustomize

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A Kustomization is a kustomization.yaml in a checkout.
type Kustomization struct {
	types.Kustomization
	File, Dir string
	// Uses are the files and folders that it names.
	Uses []string
	// IsIncomplete says that it also names some that are remote or missing, or has generator plugins.
	IsIncomplete bool
}

// Load returns a folder's kustomization, or nil. One that is not valid has only its namespace and Uses, and Build will say why.
func Load(c *checkout.Checkout, dir string) *Kustomization {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		file := c.Real(dir, name)
		content, err := c.Read(file)
		if err != nil || strings.Contains(c.Tree(file).Get(0, "apiVersion").Text(), "fluxcd.io") {
			continue
		}
		k := &Kustomization{File: file, Dir: dir}
		if k.Unmarshal(content) == nil {
			k.FixKustomization()
		} else {
			k.Namespace = c.Tree(file).Get(0, "namespace").Text()
		}
		for _, reference := range references(c.Tree(file).Get(0)) {
			if used := c.Real(dir, reference); !isRemote(reference) && c.Exists(used) {
				k.Uses = append(k.Uses, used)
			} else if !strings.HasPrefix(reference, "/") { // as in a JSON patch
				k.IsIncomplete = true
			}
		}
		k.IsIncomplete = k.IsIncomplete || len(k.Generators) > 0
		return k
	}
	return nil
}

// IsComponent says whether it works on the objects of the kustomization that uses it.
func (k *Kustomization) IsComponent() bool { return k.Kind == types.ComponentKind }

// OnlyLists says whether it only gathers files and folders of the checkout, and changes nothing in them.
func (k *Kustomization) OnlyLists() bool {
	rest := k.Kustomization
	rest.TypeMeta, rest.MetaData, rest.Resources = types.TypeMeta{}, nil, nil
	return reflect.ValueOf(rest).IsZero() && len(k.Resources) > 0 && len(k.Resources) == len(k.Uses)
}

var pathKeys = []any{
	"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
	"patchesStrategicMerge", "patches", "path", "paths", "files", "env", "envs", "targetFilePath", "valuesFile", "additionalValuesFiles",
}

// references returns what the library would load for a kustomization or for the settings of a built-in plugin.
func references(document *splice.Node) []string {
	var found []string
	document.Walk(func(at splice.Path, n *splice.Node) {
		if slices.Contains(at, "valuesInline") || slices.Contains(at, "patch") || slices.Contains(at, "pairs") || len(at) == 0 ||
			at[0] == "commonAnnotations" || at[0] == "commonLabels" || at[0] == "metadata" {
			return
		}
		key := at[len(at)-1]
		if _, isItem := key.(int); isItem {
			key = at.Last(2)[0]
		}
		if text := n.Text(); text != "" && slices.Contains(pathKeys, key) && !strings.Contains(text, "\n") {
			if _, file, named := strings.Cut(text, "="); named && key == "files" {
				text = file
			}
			found = append(found, text)
		}
	})
	return found
}

// isRemote says whether the library would fetch or clone a path.
var isRemote = regexp.MustCompile(`(?i)^(git::|https?:|[a-z][a-z0-9+.-]*://|[a-z][a-z0-9-]*@|github\.com[/:])`).MatchString

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}
