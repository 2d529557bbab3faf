package catalog

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

// settings is the policy that one object holds. Nil is none.
type settings struct {
	written map[string]string
	// layer is from the last values that were good.
	layer policy.Layer
	err   error
}

func (s *settings) policy() policy.Layer {
	if s == nil {
		return policy.Layer{}
	}
	return s.layer
}

type parser func(map[string]string) (layer policy.Layer, notes []string, err error)

// read parses an object's policy when it has changed, and tells its holder what is wrong with it.
func (c *Catalog) read(holder *corev1.ObjectReference, written map[string]string, parse parser, before *settings) *settings {
	if len(written) == 0 {
		return nil
	}
	if before != nil && maps.Equal(before.written, written) {
		return before
	}
	layer, notes, err := parse(written)
	if len(notes) > 0 {
		c.events.Send(holder, event.PolicyNote, "%s", strings.Join(notes, "; "))
	}
	if err == nil {
		return &settings{written: written, layer: layer}
	}
	c.config.Invalid(fmt.Errorf("%s %s: %w", holder.Kind, informer.Name{Namespace: holder.Namespace, Name: holder.Name}, err))
	if before != nil {
		c.events.Send(holder, event.InvalidPolicy, "%v. The last good policy stays in force.", err)
		return &settings{written: written, layer: before.layer, err: err}
	}
	// With no last good policy, as after a restart, one typo must not lift a maximum that stands beside it.
	c.events.Send(holder, event.InvalidPolicy, "%v. The other keys are in force.", err)
	for key, value := range written {
		one, _, _ := parse(map[string]string{key: value}) // empty if it is bad
		layer = layer.With(one)
	}
	return &settings{written: written, layer: layer, err: err}
}

func policyAnnotations(annotations map[string]string) map[string]string {
	var picked map[string]string
	for key, value := range annotations {
		if strings.HasPrefix(key, policy.AnnotationPrefix) {
			if picked == nil {
				picked = map[string]string{}
			}
			picked[key] = value
		}
	}
	return picked
}

func (c *Catalog) followPolicy() {
	core := c.clients.Typed.CoreV1()
	named := fields.OneTermEqualSelector("metadata.name", c.config.ConfigMap).String()
	c.configMaps = informer.New("configmaps", informer.Selected(core.ConfigMaps(c.config.Namespace), "", named),
		func(m *corev1.ConfigMap) *settings {
			holder := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: m.Namespace, Name: m.Name, UID: m.UID}
			return c.read(holder, m.Data, policy.Parse, c.configMaps.Get(m.Namespace, m.Name))
		},
		func(_ informer.Name, before, after *settings) {
			if before != after {
				c.changedIn("")
			}
		})
	c.namespaces = informer.New("namespaces", informer.From(core.Namespaces()),
		func(n *corev1.Namespace) *settings {
			holder := &corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: n.Name, UID: n.UID}
			return c.read(holder, policyAnnotations(n.Annotations), policy.ParseAnnotations, c.namespaces.Get("", n.Name))
		},
		func(name informer.Name, before, after *settings) {
			if before != after {
				c.changedIn(name.Name)
			}
		})
	c.sources = append(c.sources, c.configMaps, c.namespaces)
}
