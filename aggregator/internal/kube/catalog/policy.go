package catalog

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
)

// settings is the policy that one object holds. Nil is none.
type settings struct {
	written map[string]string
	layer   policy.Layer
	// refused is set where written has a mistake. It returns the object's last good policy, which may be from before a
	// restart, and so may be known only after the object.
	refused func() policy.Layer
	err     error
	// note says that, for people.
	note string
}

func (s *settings) policy() policy.Layer {
	switch {
	case s == nil:
		return policy.Layer{}
	case s.refused != nil:
		return s.refused()
	}
	return s.layer
}

type parser func(map[string]string) (layer policy.Layer, notes []string, err error)

// read parses an object's policy when it has changed, and tells its holder what is wrong with it.
func (c *Catalog) read(holder *corev1.ObjectReference, written map[string]string, parse parser, before *settings) *settings {
	ref := workload.RefTo(holder.APIVersion, holder.Kind, holder.Namespace, holder.Name)
	if len(written) == 0 {
		if before != nil {
			c.config.LastGood.forget(ref)
		}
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
		c.config.LastGood.put(lastGood{GoodPolicy: GoodPolicy{ref, holder.UID, written}})
		return &settings{written: written, layer: layer}
	}
	note := policy.Refused(holder.Kind+" "+holder.Name, err)
	c.config.Invalid(fmt.Errorf("%s %s: %w", holder.Kind, informer.Name{Namespace: holder.Namespace, Name: holder.Name}, err))
	c.events.Send(holder, event.InvalidPolicy, "%s", note)
	return &settings{written: written, err: err, note: note, refused: sync.OnceValue(func() policy.Layer {
		layer, _, _ := parse(c.config.LastGood.of(ref, holder.UID))
		return layer
	})}
}

// notesOf says which of some objects' policies are refused.
func notesOf(all ...*settings) (notes []string) {
	for _, s := range all {
		if s != nil && s.note != "" {
			notes = append(notes, s.note)
		}
	}
	return notes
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
