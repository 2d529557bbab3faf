// Package manifest reads Kubernetes objects as a render gives them, and compares them.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// An ID names an object. Its namespace is empty where the source leaves that to whoever applies it.
type ID struct{ Group, Kind, Namespace, Name string }

func (id ID) String() string { return id.Kind + " " + id.Name }

// CanBe says whether applying the object can give the live one.
func (id ID) CanBe(live ID) bool {
	return id.Group == live.Group && id.Kind == live.Kind && id.Name == live.Name && (id.Namespace == "" || id.Namespace == live.Namespace)
}

// An Object is not changed once it is made. Its ID can have a namespace that its fields lack.
type Object struct {
	ID
	Fields map[string]any
	// Written is the ID before Flux or Argo CD changed it.
	Written ID
	// Template is what helm calls the file that made it, if helm did.
	Template string
}

// New reads an object's ID from its fields.
func New(fields map[string]any) *Object {
	id := ID{
		Group: Group(Text(fields, "apiVersion")), Kind: Text(fields, "kind"),
		Namespace: Text(fields, "metadata", "namespace"), Name: Text(fields, "metadata", "name"),
	}
	return &Object{ID: id, Written: id, Fields: fields}
}

// Group is the API group of an apiVersion.
func Group(apiVersion string) string { return apiVersion[:max(0, strings.Index(apiVersion, "/"))] }

// Decode reads YAML or JSON as kubectl does. It opens each List, and passes over what is no object.
func Decode(content []byte) ([]*Object, error) {
	var objects []*Object
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(splice.WithoutSchemas(content)), 4096); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("not valid YAML: %w", err)
		}
		objects = appendObjects(objects, document)
	}
}

func appendObjects(objects []*Object, document any) []*Object {
	if kind := Text(document, "kind"); strings.HasSuffix(kind, "List") {
		for _, item := range List(document, "items") {
			objects = appendObjects(objects, item)
		}
	} else if kind != "" && Text(document, "apiVersion") != "" {
		objects = append(objects, New(document.(map[string]any)))
	}
	return objects
}

// Find returns the object with an ID, or nil.
func Find(objects []*Object, id ID) *Object {
	for _, object := range objects {
		if object.ID == id {
			return object
		}
	}
	return nil
}

// InNamespace returns the objects with a namespace for those that have none, or with force for all.
func InNamespace(objects []*Object, namespace string, force bool) []*Object {
	var moved []*Object
	for _, object := range objects {
		copied := *object
		if namespace != "" && (force || object.Namespace == "") {
			copied.Namespace = namespace
		}
		moved = append(moved, &copied)
	}
	return moved
}

// Repository is an image with no tag or digest.
func Repository(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(image, ":"); i > strings.LastIndex(image, "/") {
		return image[:i]
	}
	return image
}
