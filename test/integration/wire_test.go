package integration

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// This file speaks for an agent, for what a real one would take days or a whole node's memory to report.

const (
	someNode = "node-1.example"
	template = `{metadata: {labels: {app: x}}, spec: {restartPolicy: %s, containers: [{name: app, image: app,
    resources: {requests: {cpu: 500m, memory: 128Mi}, limits: {memory: 256Mi}}}]}}`
)

// create makes an object with one container, app, that requests 500m and 128Mi and is limited to 256Mi.
// The owner, if any, is a kind and a name. It returns a pod of the object.
func (s *site) create(kind, name string, owner ...string) *report.Pod {
	s.t.Helper()
	spec := fmt.Sprintf("{selector: {matchLabels: {app: x}}, template: "+template+"}", "Always")
	switch job := fmt.Sprintf("{template: "+template+"}", "Never"); kind {
	case "Job":
		spec = job
	case "CronJob":
		spec = "{schedule: '0 * * * *', jobTemplate: {spec: " + job + "}}"
	}
	owners := ""
	if len(owner) > 0 {
		parent := s.get(s.t, owner[0], owner[1])
		owners = fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}", parent.GetAPIVersion(), owner[0], owner[1], parent.GetUID())
	}
	apiVersion := resourceOf(kind).GroupVersion().String()
	s.apply("apiVersion: %s\nkind: %s\nmetadata: {namespace: NS, name: %s, labels: {name: %.20s}, ownerReferences: [%s]}\nspec: %s",
		apiVersion, kind, name, name, owners, spec)
	return &report.Pod{Namespace: s.ns, Name: fmt.Sprintf("%.200s-0", name), Owner: &report.Owner{ApiVersion: apiVersion, Kind: kind, Name: name}}
}

func (s *site) deployment(name string) *report.Pod {
	s.t.Helper()
	s.create("Deployment", name)
	return s.create("ReplicaSet", name+"-1", "Deployment", name)
}

func app() *report.Container {
	return &report.Container{
		Name: "app", CpuRequestMillicores: 500, MemoryRequestBytes: int64(128 * unit.Mi), MemoryLimitBytes: int64(256 * unit.Mi),
		Runtimes: []report.Runtime{report.Runtime_RUNTIME_OTHER},
	}
}

func killOf(pod *report.Pod, limit unit.Bytes, at time.Time) *report.Urgent {
	return &report.Urgent{UnixNanos: at.UnixNano(), Pod: pod, Container: app(), News: &report.Urgent_Kill{Kill: &report.Kill{
		ContainerId: fmt.Sprintf("%064x", rand.Uint64()), Ordinal: 1, UnixNanos: at.UnixNano(),
		LimitBytes: int64(limit), RequestBytes: int64(128 * unit.Mi), UsageBytes: int64(limit),
	}}}
}

// reportOf is a minute in which each pod used the same.
func (s *site) reportOf(start time.Time, used unit.Resources, pods ...*report.Pod) *report.Report {
	return s.reportFor(start, time.Minute, used, pods...)
}

func (s *site) reportFor(start time.Time, length time.Duration, used unit.Resources, pods ...*report.Pod) *report.Report {
	millis := uint64(length.Milliseconds())
	flat := func(value int64) []byte {
		var h histogram.Histogram
		h.Add(value, millis/1000)
		return h.Encode(nil)
	}
	r := &report.Report{
		Run: 1, Sequence: s.sequence.Add(1), StartUnixMillis: start.UnixMilli(), EndUnixMillis: start.Add(length).UnixMilli(),
		Node: &report.Node{WindowMillis: 200},
	}
	for _, pod := range pods {
		r.Pods = append(r.Pods, &report.PodUsage{Pod: pod, Containers: []*report.Usage{{
			Container: app(), SampledMillis: millis, CpuMicros: uint64(used.CPU) * millis,
			CpuHistogram: flat(int64(used.CPU)), MemoryHistogram: flat(int64(used.Memory)),
			CpuPeakMillicores: int64(used.CPU), WorkingSetPeakBytes: int64(used.Memory), UnreclaimablePeakBytes: int64(used.Memory),
		}}})
	}
	return r
}

// feed reports each of the last 30 hours, which is past the warm-up.
func (s *site) feed(used unit.Resources, pods ...*report.Pod) {
	s.t.Helper()
	for hours := 30; hours > 0; hours-- {
		s.send(s.reportFor(time.Now().Add(-time.Duration(hours)*time.Hour), time.Hour, used, pods...))
	}
}

func (s *site) send(message proto.Message) {
	s.t.Helper()
	data, err := report.Encode(message)
	require.NoError(s.t, err)
	subject := report.UsageSubject(s.nodeName)
	if _, urgent := message.(*report.Urgent); urgent {
		subject = report.UrgentSubject(s.nodeName)
	}
	s.sendRaw(subject, data)
}

func (s *site) sendRaw(subject string, data []byte) {
	s.t.Helper()
	_, err := s.js.Publish(s.t.Context(), subject, data)
	require.NoError(s.t, err)
}

var modest = unit.Resources{CPU: 100, Memory: 60 * unit.Mi}
