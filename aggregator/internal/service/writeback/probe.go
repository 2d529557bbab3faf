package writeback

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
	"github.com/snug-dev/snug/pkg/unit"
)

// A slot is a place that may feed a field: a path in a file, or with no file, a key in a release's values.
type slot struct {
	file string
	path splice.Path
	// old is the string or number in it, or nil. like is that, or else a value of the sort that it would get.
	old, like any
	// unshare gives the path a value of its own, if it has one by an anchor.
	unshare bool
}

// A hit is a slot whose probe came out in a field.
type hit struct {
	slot
	// unit is what a template put after the probe, as in "{{ .Values.cpu }}m".
	unit string
	// alone says that all the fields that it feeds should get the same value, and are of one workload.
	alone bool
	after *manifest.Object
}

const (
	// firstProbe is low, since a probe may land in a count that a template loops over. Probes are odd, as real values seldom are.
	firstProbe = 3001
	// mostRenders bounds the search for the probes that break a render.
	mostRenders = 48
)

var (
	leadingNumber = regexp.MustCompile(`^[\d.]*`)
	probeNumber   = regexp.MustCompile(`\b\d{4,}`)
)

// A prober puts a number of its own in each slot, and renders once to see where each comes out.
type prober struct {
	*run
	source *source.Source
	wants  []*want
	// view returns the checkout with an edit in each slot.
	view func([]slot, []splice.Edit) (*source.View, error)

	hits    map[*want]hit
	renders int
}

func (p prober) probe(slots []slot) map[*want]hit {
	p.hits = map[*want]hit{}
	p.try(slots)
	return p.hits
}

// try halves the slots while their probes break the render.
func (p *prober) try(slots []slot) {
	if p.renders++; len(slots) == 0 || p.renders > mostRenders || len(p.hits) == len(p.wants) {
		return
	}
	probes := make([]splice.Edit, len(slots))
	for i, s := range slots {
		probes[i] = splice.Edit{Path: s.path, Value: firstProbe + 2*i, Alone: s.unshare}
		if like, isString := s.like.(string); isString { // the unit stays, for templates that read it
			probes[i].Value = fmt.Sprint(probes[i].Value, strings.TrimPrefix(like, leadingNumber.FindString(like)))
		}
	}
	view, err := p.view(slots, probes)
	if err == nil && p.read(slots, probes, view.Render(p.ctx, p.source)) {
		return
	}
	if len(slots) > 1 {
		p.try(slots[:len(slots)/2])
		p.try(slots[len(slots)/2:])
	} else if err != nil {
		for _, w := range p.wants {
			w.fail(p.positionOf(slots[0].file, slots[0].path).Wrap(err))
		}
	}
}

// read notes the hits in a render, and says whether that was whole.
func (p *prober) read(slots []slot, probes []splice.Edit, out *source.Output) bool {
	fed := map[*want]int{}
	takers := map[[3]string]map[manifest.Field]bool{}
	for _, w := range p.wants {
		after := manifest.Find(out.Objects, w.object.ID)
		if out.Err != nil || after == nil {
			return false
		}
		text := manifest.Text(after.Fields, w.path...)
		number, _ := strconv.Atoi(leadingNumber.FindString(text))
		i := (number - firstProbe) / 2
		if number >= firstProbe && i < len(slots) && text != w.current() && strings.HasPrefix(text, fmt.Sprint(probes[i].Value)) {
			fed[w] = i
			key := [3]string{strconv.Itoa(number), w.text(), w.job.id()}
			if takers[key] == nil {
				takers[key] = map[manifest.Field]bool{}
			}
			takers[key][manifest.Field{ID: w.object.ID, Path: w.path.String()}] = true
		}
	}
	seen := map[string]int{}
	for _, d := range manifest.Diff(p.source.Objects, out.Objects) {
		for _, number := range probeNumber.FindAllString(d.After, -1) {
			seen[number]++
		}
	}
	for w, i := range fed {
		number, after := strconv.Itoa(firstProbe+2*i), manifest.Find(out.Objects, w.object.ID)
		p.hits[w] = hit{
			slot: slots[i], after: after, alone: seen[number] <= len(takers[[3]string{number, w.text(), w.job.id()}]),
			unit: strings.TrimPrefix(manifest.Text(after.Fields, w.path...), fmt.Sprint(probes[i].Value)),
		}
	}
	return true
}

// probeFiles probes slots in the checkout's files.
func (r *run) probeFiles(s *source.Source, wants []*want, slots []slot) map[*want]hit {
	return prober{run: r, source: s, wants: wants, view: func(slots []slot, probes []splice.Edit) (*source.View, error) {
		byFile := map[string][]splice.Edit{}
		for i, probe := range probes {
			byFile[slots[i].file] = append(byFile[slots[i].file], probe)
		}
		view := &source.View{Repo: r.Repo, Changes: checkout.Changes{}}
		for name, edits := range byFile {
			var err error
			if view.Changes[name], _, err = r.splice(name, edits); err != nil {
				return nil, err
			}
		}
		return view, nil
	}}.probe(slots)
}

// copiesOf returns a test for the text of a value that one of the fields could be a copy of, with or without its unit.
func copiesOf(wants []*want) func(string) bool {
	texts := map[string]bool{}
	for _, w := range wants {
		texts[manifest.Canonical(w.current())], texts[manifest.Canonical(leadingNumber.FindString(w.current()))] = true, true
	}
	return func(text string) bool { return text != "" && texts[manifest.Canonical(text)] }
}

// valueFor returns what to put in the slot. It keeps the type where it can, since schemas and ConfigMaps care.
func (h hit) valueFor(w *want) (any, error) {
	text := w.text()
	if h.unit != "" {
		var amount, one unit.Millicores
		if amount.UnmarshalText([]byte(text)) != nil || one.UnmarshalText([]byte("1"+h.unit)) != nil || amount%one != 0 {
			return nil, fmt.Errorf("%s is set in whole %s, and should be %s", w.what, h.unit, text)
		}
		text = strconv.FormatInt(int64(amount/one), 10)
	}
	number, err := strconv.Atoi(text)
	old, wasString := h.old.(string)
	switch {
	case err != nil:
		return text, nil
	case wasString && w.isQuantity && strings.HasSuffix(old, "m"):
		return text + "000m", nil // where 2 would need quotes that 500m did not
	case wasString && old != "":
		return text, nil
	case h.old != nil && !wasString || h.unit != "":
		return number, nil
	}
	return w.value, nil
}
