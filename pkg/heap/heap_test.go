package heap_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/heap"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

const jvm, nodejs = report.Runtime_RUNTIME_JVM, report.Runtime_RUNTIME_NODEJS

func read(t *testing.T, spec string) heap.Settings {
	var pod corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod))
	settings := heap.Of(&pod.Containers[0], &pod)
	assert.Equal(t, settings, heap.FromReport(settings.Report()))
	return settings
}

func TestAContainersFlagsAreRead(t *testing.T) {
	const fromMap = "valueFrom: {configMapKeyRef: {name: env, key: opts}}"
	for _, c := range []struct {
		spec string
		want heap.Settings
	}{
		{`args: [-Xms64m, -Xmx2g]`, heap.Settings{Name: "-Xmx", Size: 2 * unit.Gi, Runtime: jvm}},
		{`args: ["-Xmx1536M -XX:MaxDirectMemorySize=512m"]`, heap.Settings{Name: "-Xmx", Size: 2 * unit.Gi, Runtime: jvm}},
		{`args: ["-XX:MaxHeapSize=1073741824"]`, heap.Settings{Name: "-XX:MaxHeapSize", Size: unit.Gi, Runtime: jvm}},
		{`args: [-Xmx1g], env: [{name: JAVA_OPTS, value: -Xmx3g}]`, heap.Settings{Name: "-Xmx", Size: 3 * unit.Gi, Runtime: jvm}},
		{`env: [{name: KAFKA_HEAP_OPTS, value: -Xms4g -Xmx4g}]`, heap.Settings{Name: "-Xmx", Size: 4 * unit.Gi, Runtime: jvm}},
		{`args: [--max-old-space-size=4096]`, heap.Settings{Name: "--max-old-space-size", Size: 4 * unit.Gi, Runtime: nodejs}},
		{`env: [{name: GOMEMLIMIT, value: 900MiB}]`, heap.Settings{Name: "GOMEMLIMIT", Size: 900 * unit.Mi}},
		{`env: [{name: GOMEMLIMIT, ` + fromMap + `}]`, heap.Settings{Name: "GOMEMLIMIT"}},
		{`args: [-Xms2g]`, heap.Settings{Name: "-Xms"}},
		{`args: ["-Xmx$(HEAP)"]`, heap.Settings{Name: "-Xmx"}},
		{`args: [-Xmx1.5g]`, heap.Settings{Name: "-Xmx"}},
		{`args: [redis-server, --maxmemory, 2gb]`, heap.Settings{Name: "--maxmemory"}},
		{`env: [{name: DOTNET_GCHeapHardLimit, value: "20000000"}]`, heap.Settings{Name: "GCHeapHardLimit"}},
		{`args: [-Xmx1g], env: [{name: JVM_ARGS, ` + fromMap + `}]`, heap.Settings{Name: "-Xmx", Runtime: jvm}},
		{`args: ["-Xms64m -XX:MaxRAMPercentage=75"]`, heap.Settings{Name: "-Xms", FromLimit: true}},
		{`args: [-Xmx1g, "-XX:MaxRAMPercentage=75"]`, heap.Settings{Name: "-Xmx", Runtime: jvm, FromLimit: true}},
		{`env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]`, heap.Settings{}},
		{`image: "eclipse-temurin:21", command: [java], envFrom: [{configMapRef: {name: env}}]`, heap.Settings{}},
	} {
		assert.Equal(t, c.want, read(t, "containers: [{name: app, "+c.spec+"}]"), c.spec)
	}
}

func TestTheDownwardAPIHandsOutSizesAnywhereInThePod(t *testing.T) {
	const limit = "resourceFieldRef: {containerName: app, resource: limits.memory}"
	for _, spec := range []string{
		`containers: [{name: app, env: [{name: PRIVATE, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]}]`,
		`containers: [{name: app}], initContainers: [{name: tune, env: [{name: PRIVATE, valueFrom: {` + limit + `}}]}]`,
		`containers: [{name: app}], volumes: [{name: v, downwardAPI: {items: [{path: private, ` + limit + `}]}}]`,
		`containers: [{name: app}], volumes: [{name: v, projected: {sources: [{downwardAPI: {items: [{path: private, ` + limit + `}]}}]}}]`,
	} {
		assert.Equal(t, heap.Settings{Name: "a resourceFieldRef to limits.memory", FromLimit: true}, read(t, spec), spec)
	}
	assert.True(t, read(t, `containers: [{name: app, env: [{name: X, valueFrom: {resourceFieldRef: {resource: requests.memory}}}]}]`).FromRequest)
}
