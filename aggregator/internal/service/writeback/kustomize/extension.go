package kustomize

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// An Extension is what a Flux or Argo CD object adds to a kustomization before it builds it.
type Extension struct {
	NamePrefix, NameSuffix string
	Components             []string
	Patches                []types.Patch
	Images                 []image
	CommonLabels           map[string]string
	LabelWithoutSelector   bool
}

// ReadExtension takes the fields that it knows from those of an object.
func ReadExtension(fields any) (e Extension, err error) {
	content, _ := json.Marshal(fields) // they came from JSON
	return e, json.Unmarshal(content, &e)
}

// IsEmpty says whether it changes nothing.
func (e Extension) IsEmpty() bool { return reflect.ValueOf(e).IsZero() }

func (e Extension) extend(k *types.Kustomization) {
	k.NamePrefix, k.NameSuffix = cmp.Or(e.NamePrefix, k.NamePrefix), cmp.Or(e.NameSuffix, k.NameSuffix)
	k.Components, k.Patches = append(k.Components, e.Components...), append(k.Patches, e.Patches...)
	for _, set := range e.Images {
		k.Images = append(slices.DeleteFunc(k.Images, func(old types.Image) bool { return old.Name == set.Name }), types.Image(set))
	}
	if len(e.CommonLabels) > 0 {
		k.Labels = append(k.Labels, types.Label{Pairs: maps.Clone(e.CommonLabels), IncludeSelectors: !e.LabelWithoutSelector})
	}
}

// An image is an entry of images: Flux has Kustomize's own, and Argo CD has OLD=NEW:TAG.
type image types.Image

func (i *image) UnmarshalJSON(content []byte) error {
	var text string
	if json.Unmarshal(content, &text) != nil {
		return json.Unmarshal(content, (*types.Image)(i))
	}
	old, next, renames := strings.Cut(text, "=")
	if !renames {
		next = old
	}
	i.Name, i.NewName = manifest.Repository(old), manifest.Repository(next)
	i.NewTag, i.Digest, _ = strings.Cut(strings.TrimPrefix(next[len(i.NewName):], ":"), "@")
	return nil
}
