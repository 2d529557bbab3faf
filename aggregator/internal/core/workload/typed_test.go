package workload

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

func TestATypedWorkloadReadsAsItsJSONDoes(t *testing.T) {
	const template = `template: {spec: {containers: [{name: app, args: [-Xmx1g], resources: {requests: {cpu: 250m}}}]}}`
	for _, fields := range []string{
		`apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3, %s}`,
		`apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, %s}`,
		`apiVersion: apps/v1, kind: DaemonSet, spec: {%s}, status: {desiredNumberScheduled: 7}`,
		`apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {%s}}}`,
		`apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {parallelism: 2, %s}}}`,
	} {
		text := fmt.Appendf(nil, `{metadata: {namespace: shop, name: web, uid: u, labels: {a: b}, annotations: {c: d}}, `+fields+`}`, template)
		text, err := yaml.YAMLToJSON(text)
		require.NoError(t, err)
		var plain unstructured.Unstructured
		require.NoError(t, plain.UnmarshalJSON(text))
		want, err := FromObject(&plain)
		require.NoError(t, err)

		typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil)
		require.NoError(t, err)
		got, err := FromTyped(typed, *kind)
		require.NoError(t, err)
		assert.Equal(t, want, got, fields)
	}
}
