package writeback

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
)

// A reminder is a comment in the checkout that holds the second half of a change.
//
// Where an HPA's target can only be a percentage, the old pods would meet a higher one while they still have their
// larger requests, and the HPA would remove replicas. So the request goes first. The target cannot be left to later
// advice, which would start from the lowered scale point.
type reminder struct {
	file, line         string
	workload           string
	scaler             Scaler
	request, requested string
}

const reminderFormat = "# snug will raise the %s target of %s %s from %d%% to %d%% once %s runs with %s %s"

var reminderLine = regexp.MustCompile(`^\s*# snug will raise the (?:(\S+) )?(cpu|memory) target of (\w+) (\S+) from (\d+)% to (\d+)% once (\S+) runs with (.+) (\S+)\s*$`)

func (r *run) readReminder(file, line string) {
	if parts := reminderLine.FindStringSubmatch(line); parts != nil {
		metric := Metric{Container: parts[1], Resource: parts[2]}
		metric.From, _ = strconv.Atoi(parts[5])
		metric.To, _ = strconv.Atoi(parts[6])
		r.reminders = append(r.reminders, reminder{file, line, parts[7], Scaler{Kind: parts[3], Name: parts[4], Metrics: []Metric{metric}}, parts[8], parts[9]})
	}
}

func (m reminder) need() source.Need {
	namespace, name, _ := strings.Cut(m.workload, "/")
	return source.Need{ID: manifest.ID{Kind: m.scaler.Kind, Namespace: namespace, Name: m.scaler.Name}, Release: name}
}

// postpone makes a reminder of a percentage that rises while a request falls.
func (w *want) postpone(scaler Scaler, metric Metric) {
	i := slices.IndexFunc(w.job.fields, func(field *want) bool {
		return slices.Equal(field.path.Last(2), splice.Path{"requests", metric.Resource}) && manifest.IsLess(field.text(), field.live)
	})
	if i >= 0 && metric.To > metric.From {
		request := w.job.fields[i]
		w.reminder = fmt.Sprintf(reminderFormat, metric.name(), scaler.Kind, scaler.Name, metric.From, metric.To, w.job, request.what, request.text())
	}
}

// remind writes a want's reminder where its edit would have been, and removes the ones that it ends or replaces.
func (r *run) remind(w *want) {
	if w.edits == nil {
		return
	}
	if file := w.edits[0].file; w.reminder != "" && path.Ext(file) == ".json" {
		w.edits, w.problem = nil, r.editAt(w).Problemf("use autoscaling/v2, which can hold an AverageValue",
			"%s must change in a later run, and JSON has no comment to note that in", w.what).Of(checkout.Fixed)
		return
	} else if w.reminder != "" {
		w.edits = []*edit{{file: file, Edit: splice.Edit{Path: splice.Path{w.reminder}}, addLine: w.reminder, what: w.what, old: w.current(), next: w.text() + " in the next run"}}
	}
	for _, old := range r.reminders {
		_, isRead := w.source.AllFiles()[old.file]
		if isRead && old.workload == w.job.String() && w.what == targetName(old.scaler, old.scaler.Metrics[0]) {
			w.edits = append(w.edits, &edit{file: old.file, dropLine: old.line})
		}
	}
}

// resume puts a reminder's target in the place of new advice on its resource, once the pods have its request.
func (r *run) resume(j *job) {
	for _, m := range only(r.reminders, func(m reminder) bool { return m.workload == j.String() }) {
		metric := m.scaler.Metrics[0]
		i := slices.IndexFunc(j.fields, func(field *want) bool { return field.what == m.request })
		if i < 0 || !r.stillHolds(j, m, j.fields[i]) {
			continue
		}
		j.Resumed = true
		isDeployed := j.fields[i].equal(j.fields[i].live, m.requested) && j.isRolledOut()
		j.fields = only(j.fields, func(field *want) bool { return field.path.Last(1)[0] != metric.Resource })
		var scalers []Scaler
		for _, scaler := range j.Scalers {
			if scaler.Metrics = only(scaler.Metrics, func(other Metric) bool { return other.Resource != metric.Resource || other.isResumed }); len(scaler.Metrics) > 0 {
				scalers = append(scalers, scaler)
			}
		}
		if j.Scalers, metric.isResumed = scalers, true; isDeployed {
			j.Scalers = append(j.Scalers, Scaler{Kind: m.scaler.Kind, Name: m.scaler.Name, Metrics: []Metric{metric}})
		} else {
			j.Later = later(targetName(m.scaler, metric), strconv.Itoa(metric.To))
		}
	}
}

// stillHolds says whether the source is as the first half of the change left it.
func (r *run) stillHolds(j *job, m reminder, request *want) bool {
	written, problem := r.inSource(j, []*want{request})
	if problem != nil || len(written) != 1 || !request.equal(written[0].current(), m.requested) {
		return false
	}
	o, problem := r.findScaler(j, m.scaler)
	if problem != nil {
		return false
	}
	_, isRead := o.source.AllFiles()[m.file]
	target := targetOf(want{origin: o, job: j}, m.scaler, m.scaler.Metrics[0]).percentage
	return isRead && len(target) == 1 && target[0].current() == target[0].live
}

func (j *job) isRolledOut() bool {
	status := func(key string) string { return manifest.Text(j.live.Fields, "status", key) }
	seen := status("observedGeneration")
	return status("replicas") == status("updatedReplicas") && (seen == "" || seen == manifest.Text(j.live.Fields, "metadata", "generation"))
}

func later(what, percentage string) string {
	return fmt.Sprintf("%s can only be a percentage, so it rises to %s%% in the first run after the new request has rolled out. "+
		"Until then there are more replicas", what, percentage)
}

// withLine adds a line at the end of a file, or drops one.
func (e *edit) withLine(content []byte) []byte {
	lines, newline := slices.Collect(strings.Lines(string(content))), "\n"
	if bytes.Contains(content, []byte("\r\n")) {
		newline = "\r\n"
	}
	text := strings.Join(only(lines, func(line string) bool {
		return e.dropLine == "" || strings.TrimSpace(line) != strings.TrimSpace(e.dropLine)
	}), "")
	switch {
	case e.addLine == "":
	case text == "" || strings.HasSuffix(text, "\n"):
		text += e.addLine + newline
	default:
		text += newline + e.addLine
	}
	return []byte(text)
}
