package writeback

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

const (
	utilization  = "Utilization"
	averageValue = "AverageValue"
	// defaultTarget is the CPU percentage of an HPA that names none.
	defaultTarget = "80"
)

// A target is a metric's wants in each form. It has no value form if the object cannot hold one.
type target struct{ value, percentage []*want }

// scalerWants returns the wants for a job's HPAs as AverageValue targets, which is nil unless all can be, and as percentages.
func (r *run) scalerWants(j *job) (values, percentages []*want, _ *Problem) {
	allValues := true
	for _, scaler := range j.Scalers {
		o, problem := r.findScaler(j, scaler)
		if problem != nil {
			return nil, nil, problem
		}
		if m := scaler.Minimum; m != nil {
			w := want{origin: o, job: j, what: scaler.Kind + " " + scaler.Name + " " + m.Field}.with(splice.Path{"spec", m.Field}, strconv.Itoa(m.From), m.To)
			allValues, percentages = false, append(percentages, w)
		}
		for _, metric := range scaler.Metrics {
			t := targetOf(want{origin: o, job: j}, scaler, metric)
			if t.percentage == nil {
				return nil, nil, r.position(o).Refusef(checkout.Differs, "the source has no %s, and the cluster has", targetName(scaler, metric))
			}
			if last := t.percentage[len(t.percentage)-1]; metric.To == 0 && !last.isQuantity { // no percentage is as good as the value
				if t.percentage = t.value; t.value == nil {
					return nil, nil, r.position(o).Problemf("use autoscaling/v2", "%s must be an AverageValue", last.what).Of(checkout.Fixed)
				}
			}
			allValues = allValues && t.value != nil && !metric.AverageValue.IsZero()
			values, percentages = append(values, t.value...), append(percentages, t.percentage...)
		}
	}
	if !allValues {
		values = nil
	}
	return values, percentages, nil
}

func targetName(scaler Scaler, metric Metric) string {
	return fmt.Sprintf("%s %s %s target", scaler.Kind, scaler.Name, metric.name())
}

func targetOf(like want, scaler Scaler, metric Metric) target {
	read := hpaTarget
	if like.what = targetName(scaler, metric); scaler.Kind == "ScaledObject" {
		read = kedaTarget
	}
	t := read(like, metric)
	if len(t.percentage) == 1 && !t.percentage[0].isQuantity {
		t.percentage[0].postpone(scaler, metric)
	}
	return t
}

func (j *job) scalerID(scaler Scaler) manifest.ID {
	id := manifest.ID{Group: "autoscaling", Kind: scaler.Kind, Namespace: j.live.Namespace, Name: scaler.Name}
	if scaler.Kind == "ScaledObject" {
		id.Group = "keda.sh"
	}
	return id
}

func (m Metric) name() string {
	if m.Container == "" {
		return m.Resource
	}
	return m.Container + " " + m.Resource
}

// findScaler looks in the workload's source, and then in the others that are deployed with it or from the nearest folder.
func (r *run) findScaler(j *job, scaler Scaler) (origin, *Problem) {
	id := j.scalerID(scaler)
	found := prefer(origins(r.sources, id), func(o origin) bool { return o.source == j.source })
	found = only(found, func(o origin) bool {
		return o.source == j.source || !o.source.Guessed && originsIn(o.source, j.target()) == nil // and not another cluster's
	})
	found = prefer(found, func(o origin) bool { return o.source.Parent == j.source.Parent && o.source.Owner == j.source.Owner })
	found = prefer(found, func(o origin) bool { return o.object.Namespace != "" })
	for dir := j.source.File; len(found) > 1 && dir != "." && source.Within(dir, "."); {
		dir = r.Real(dir, "..")
		found = prefer(found, func(o origin) bool { return source.Within(o.source.File, dir) })
	}
	switch len(found) {
	case 0:
		return origin{}, j.source.Problemf("add it to the repository, or leave out --with-hpa and --with-replicas",
			"nothing in this directory renders %s beside %s", id, j.live.ID).Of(checkout.Unclear)
	case 1:
		return found[0], nil
	}
	return origin{}, r.position(found[0]).Problemf("keep one beside its workload", "%s is in %d places: %s", id, len(found), r.describe(found)).Of(checkout.Unclear)
}

// with returns a copy of the want for a field.
func (w want) with(path splice.Path, live string, value any) *want {
	w.path, w.live, w.value = path, live, value
	return &w
}

// typeOf is the want for a field that says what kind of target it is.
func (w want) typeOf(path splice.Path, value string) *want {
	w.what += " type"
	return w.with(path, manifest.Text(w.object.Fields, path...), value)
}

func (w want) percentage(path splice.Path, metric Metric, value any) *want {
	return w.with(path, strconv.Itoa(metric.From), value)
}

func (w want) amount(path splice.Path, metric Metric) *want {
	w.isQuantity = true
	return w.with(path, strconv.Itoa(metric.From), metric.AverageValue.String())
}

func hpaTarget(like want, metric Metric) target {
	fields := like.object.Fields
	isDefault := metric.Resource == "cpu" && metric.Container == ""
	if manifest.Text(fields, "apiVersion") == "autoscaling/v1" && isDefault {
		w := like.percentage(splice.Path{"spec", "targetCPUUtilizationPercentage"}, metric, metric.To)
		if w.current() == "" && w.live == defaultTarget {
			w.live = ""
		}
		return target{percentage: []*want{w}}
	}
	metrics := manifest.List(fields, "spec", "metrics")
	if len(metrics) == 0 && isDefault && !metric.AverageValue.IsZero() {
		first := splice.Path{"spec", "metrics", 0}
		amount := like.amount(first.With("resource", "target", "averageValue"), metric)
		amount.live = ""
		return target{percentage: []*want{
			like.typeOf(first.With("type"), "Resource"), like.typeOf(first.With("resource", "name"), "cpu"),
			like.typeOf(first.With("resource", "target", "type"), averageValue), amount,
		}}
	}
	kind := "resource"
	if metric.Container != "" {
		kind = "containerResource"
	}
	var t target
	for i, entry := range metrics {
		if manifest.Text(entry, kind, "name") != metric.Resource || manifest.Text(entry, kind, "container") != metric.Container {
			continue
		}
		at := splice.Path{"spec", "metrics", i, kind, "target"}
		if manifest.Text(entry, kind, "target", "type") == utilization {
			amount := like.amount(at.With("averageUtilization"), metric)
			amount.rename = "averageValue"
			return target{[]*want{like.typeOf(at.With("type"), averageValue), amount}, []*want{like.percentage(amount.path, metric, metric.To)}}
		}
		written := []*want{like.amount(at.With("averageValue"), metric)} // by an earlier run
		t = target{written, written}
	}
	return t
}

func kedaTarget(like want, metric Metric) target {
	triggers := manifest.List(like.object.Fields, "spec", "triggers")
	i := slices.IndexFunc(triggers, func(trigger any) bool {
		return manifest.Text(trigger, "type") == metric.Resource && manifest.Text(trigger, "metadata", "containerName") == metric.Container
	})
	if i < 0 {
		return target{}
	}
	at := splice.Path{"spec", "triggers", i}
	typeAt := at.With("metricType")
	if manifest.Get(triggers[i], "metadata", "type") != nil { // as before KEDA 2.7
		typeAt = at.With("metadata", "type")
	}
	value := []*want{like.typeOf(typeAt, averageValue), like.amount(at.With("metadata", "value"), metric)}
	if cmp.Or(value[0].current(), utilization) != utilization {
		return target{value, value}
	}
	return target{value, []*want{like.percentage(value[1].path, metric, strconv.Itoa(metric.To))}}
}
