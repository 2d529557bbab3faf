package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// AnnotationPrefix starts the name of every annotation that sets policy.
const AnnotationPrefix = "policy.snug.dev/"

// A Layer is the checked settings of one source, such as a ConfigMap or one
// object's annotations. It never changes once made. The zero Layer is empty.
type Layer struct {
	settings []setting // later ones win
}

type setting struct {
	container string // "" is every container
	key       *key
	value     float64
	text      string // for a key with setText
}

// Parse reads flat keys, as a ConfigMap or an Analytics has them. The
// notes name keys that are accepted and have no effect. The error names every
// bad key; the Layer is then empty.
func Parse(values map[string]string) (layer Layer, notes []string, err error) {
	var r reader
	for _, written := range slices.Sorted(maps.Keys(values)) {
		name, old := strings.CutPrefix(written, "resource.")
		if _, both := values[name]; old && both {
			r.notes = append(r.notes, fmt.Sprintf("%s has no effect beside %s", written, name))
			continue
		}
		r.read(written, "", name, values[written])
	}
	return r.finish()
}

// ParseFlags is Parse for the values of --set.
func ParseFlags(settings []string) (layer Layer, notes []string, err error) {
	values := map[string]string{}
	for _, setting := range settings {
		key, value, found := strings.Cut(setting, "=")
		if !found {
			return Layer{}, nil, fmt.Errorf("--set %q: want KEY=VALUE", setting)
		}
		values[key] = value
	}
	if layer, notes, err = Parse(values); err != nil {
		return Layer{}, nil, fmt.Errorf("--set: %w", err)
	}
	return layer, notes, nil
}

// ParseAnnotations is Parse for an object's annotations. It reads
// policy.snug.dev/KEY and policy.snug.dev/CONTAINER.KEY, and skips the rest.
func ParseAnnotations(annotations map[string]string) (layer Layer, notes []string, err error) {
	var ours []string
	for written := range annotations {
		if strings.HasPrefix(written, AnnotationPrefix) {
			ours = append(ours, written)
		}
	}
	slices.Sort(ours)
	var r reader
	for _, written := range ours {
		container, name := "", strings.TrimPrefix(written, AnnotationPrefix)
		if before, after, ok := strings.Cut(name, "."); ok {
			container, name = before, after
		}
		if slices.ContainsFunc(priceKeys, func(k *key) bool { return k.name == name }) {
			r.notes = append(r.notes, written+" has no effect: only the cluster's policy sets prices")
			continue
		}
		r.read(written, container, name, annotations[written])
	}
	return r.finish()
}

// With returns one layer in which stronger's settings replace l's.
func (l Layer) With(stronger Layer) Layer {
	kept := slices.DeleteFunc(slices.Clone(l.settings), func(s setting) bool {
		_, replaced := stronger.lookup(s.container, s.key.name)
		return replaced
	})
	return Layer{append(kept, stronger.settings...)}
}

// Containers are those that have settings of their own.
func (l Layer) Containers() (names []string) {
	for _, s := range l.settings {
		if s.container != "" && !slices.Contains(names, s.container) {
			names = append(names, s.container)
		}
	}
	return names
}

func (l Layer) namesAContainer() bool {
	return slices.ContainsFunc(l.settings, func(s setting) bool { return s.container != "" })
}

func (l Layer) apply(p *Policy, container string) {
	for _, s := range l.settings {
		switch {
		case s.container != container:
		case s.key.setText != nil:
			s.key.setText(p, s.text)
		default:
			s.key.set(p, s.value)
		}
	}
}

func (l Layer) lookup(container, name string) (float64, bool) {
	for _, s := range l.settings {
		if s.container == container && s.key.name == name {
			return s.value, true
		}
	}
	return 0, false
}

// A reader gathers one layer with all of its faults, so that a user mends them in one go.
type reader struct {
	layer  Layer
	notes  []string
	faults []error
}

func (r *reader) read(written, container, name, text string) {
	if inert(name) {
		r.notes = append(r.notes, fmt.Sprintf("%s is a Crane setting that has no effect in snug", written))
		return
	}
	i := slices.IndexFunc(keys, func(k *key) bool { return k.name == name })
	if i < 0 {
		hint := ""
		if meant := nearest(name); meant != "" {
			hint = fmt.Sprintf(" (did you mean %s?)", meant)
		}
		r.faults = append(r.faults, fmt.Errorf("unknown policy key %q%s", written, hint))
		return
	}
	value, err := keys[i].parse(strings.TrimSpace(text))
	if err != nil {
		r.faults = append(r.faults, fmt.Errorf("%s is %.64q: %w", written, text, err))
		return
	}
	s := setting{container: container, key: keys[i], value: value}
	if s.key.setText != nil {
		s.text = strings.TrimSpace(text)
	}
	r.layer.settings = append(r.layer.settings, s)
}

func (r *reader) finish() (Layer, []string, error) {
	slices.SortStableFunc(r.layer.settings, func(a, b setting) int {
		return slices.Index(keys, a.key) - slices.Index(keys, b.key)
	})
	for _, s := range r.layer.settings {
		switch resource, rest, _ := strings.Cut(s.key.name, "-"); rest {
		case "min":
			if most, ok := r.layer.lookup(s.container, resource+"-max"); ok && s.value > most {
				r.faults = append(r.faults, fmt.Errorf("%s is above %s-max", s.key.name, resource))
			}
		case "risk":
			if _, ok := r.layer.lookup(s.container, resource+"-request-percentile"); ok {
				r.notes = append(r.notes, fmt.Sprintf("%s has no effect beside %s-request-percentile", s.key.name, resource))
			}
		}
	}
	if err := errors.Join(r.faults...); err != nil {
		return Layer{}, r.notes, err
	}
	return r.layer, r.notes, nil
}

// Refused says, for people, that an object's settings were refused.
func Refused(holder string, err error) string {
	return fmt.Sprintf("The policy of %s is refused: %s. None of it is in force; its last good policy is, if it had one.",
		holder, strings.ReplaceAll(err.Error(), "\n", "; "))
}
