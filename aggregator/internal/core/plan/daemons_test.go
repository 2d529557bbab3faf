package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
)

func TestALargerPodLeavesRoomForDaemonSets(t *testing.T) {
	const takes600 = "containers: [{name: logs, resources: {limits: {memory: 600Mi}}}]"
	for name, c := range map[string]struct{ kind, daemon, daemonSpec, has, advised, refusal string }{
		"it fits beside one":         {"Deployment", "logs", takes600, "6Gi", "7200Mi", ""},
		"it would fit only alone":    {"Deployment", "logs", takes600, "6Gi", "7373Mi", "memory 7373Mi of the 7200Mi allocatable beside DaemonSets"},
		"that one runs elsewhere":    {"Deployment", "logs", takes600 + ", nodeSelector: {pool: other}", "6Gi", "7373Mi", ""},
		"a DaemonSet is not counted": {"DaemonSet", "web", takes600, "600Mi", "7373Mi", ""},
		"a decrease always helps":    {"Deployment", "logs", takes600, "7500Mi", "7373Mi", ""},
	} {
		spec := app("resources: {requests: {memory: " + c.has + "}}")
		site := &Cluster{
			Spec:    parse[*corev1.PodSpec](t, spec),
			Nodes:   parse[[]corev1.Node](t, "[{metadata: {name: a}, status: {allocatable: {cpu: 4, memory: 7800Mi}}}]"),
			Daemons: []Daemon{DaemonOf(parse[*appsv1.DaemonSet](t, "{metadata: {name: "+c.daemon+"}, spec: {template: {spec: {"+c.daemonSpec+"}}}}"))},
		}
		advice := parse[annotation.Recommendation](t, forApp("requests: {memory: "+c.advised+"}"))
		if _, err := Make(controller(t, c.kind, spec), advice, workload.Constraints{}, Options{Cluster: site}); c.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}

func TestQuotasCountARuntimeClassesOverhead(t *testing.T) {
	spec := "{overhead: {cpu: 250m}, containers: [{name: app, resources: {requests: {cpu: 1}}}]}"
	quotas := parse[[]corev1.ResourceQuota](t, "[{metadata: {name: team}, spec: {hard: {cpu: 8500m}}, status: {used: {cpu: 5}}}]")
	site := &Cluster{Spec: parse[*corev1.PodSpec](t, spec), Quotas: quotas, Rollout: Rollout{4, 0, 1}}
	_, err := Make(controller(t, "Deployment", spec), parse[annotation.Recommendation](t, forApp("requests: {cpu: 2}")), workload.Constraints{}, Options{Cluster: site})
	assert.ErrorContains(t, err, "4 pods of 2250m would bring it from 5 to 9")
}
