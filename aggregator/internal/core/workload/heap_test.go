package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/pkg/unit"
)

func TestHeapsAreKnownByEverySignAtHand(t *testing.T) {
	const fromMap = "valueFrom: {configMapKeyRef: {name: env, key: opts}}"
	for container, want := range map[string]Heap{
		`args: [-Xms64m, -Xmx2g]`:                                 {Setting: "-Xmx", Size: 2 * unit.Gi},
		`args: ["-Xmx1536M -XX:MaxDirectMemorySize=512m"]`:        {Setting: "-Xmx", Size: 2 * unit.Gi},
		`args: ["-XX:MaxHeapSize=1073741824"]`:                    {Setting: "-XX:MaxHeapSize", Size: unit.Gi},
		`args: [-Xmx1g], env: [{name: JAVA_OPTS, value: -Xmx3g}]`: {Setting: "-Xmx", Size: 3 * unit.Gi},
		`args: [--max-old-space-size=4096]`:                       {Setting: "--max-old-space-size", Size: 4 * unit.Gi},
		`env: [{name: GOMEMLIMIT, value: 900MiB}]`:                {Setting: "GOMEMLIMIT", Size: 900 * unit.Mi},
		`env: [{name: KAFKA_HEAP_OPTS, value: -Xmx1g}]`:           {Setting: "-Xmx", Size: unit.Gi},
		`args: [-Xms2g]`:                         {Setting: "-Xms"},
		`args: ["-Xmx$(HEAP)"]`:                  {Setting: "-Xmx"},
		`args: [-Xmx1.5g]`:                       {Setting: "-Xmx"},
		`args: [redis-server, --maxmemory, 2gb]`: {Setting: "--maxmemory"},
		`env: [{name: DOTNET_GCHeapHardLimit, value: "20000000"}]`:                            {Setting: "GCHeapHardLimit"},
		`env: [{name: MAX_HEAP_SIZE, value: 4G}]`:                                             {Setting: "MAX_HEAP_SIZE"},
		`env: [{name: JAVA_TOOL_OPTIONS, ` + fromMap + `}]`:                                   {Setting: "JAVA_TOOL_OPTIONS"},
		`env: [{name: NODE_OPTIONS, ` + fromMap + `}]`:                                        {Setting: "NODE_OPTIONS"},
		`args: [-Xmx1g], env: [{name: JVM_ARGS, ` + fromMap + `}]`:                            {Setting: "-Xmx"},
		`command: [/usr/bin/java, -jar, app.jar]`:                                             {Setting: "the JVM"},
		`image: "eclipse-temurin:21-jre"`:                                                     {Setting: "the image's JVM"},
		`image: "node:22", envFrom: [{secretRef: {name: env}}]`:                               {Setting: "Node.js with envFrom"},
		`args: ["-Xms64m -XX:MaxRAMPercentage=75"]`:                                           {Setting: "-Xms", FromLimit: true},
		`args: [-Xmx1g, "-XX:MaxRAMPercentage=75"]`:                                           {Setting: "-Xmx", FromLimit: true},
		`env: [{name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]`: {Setting: "GOMEMLIMIT from limits.memory", FromLimit: true},
		`env: [{name: SIZE, valueFrom: {resourceFieldRef: {resource: requests.memory}}}]`:     {Setting: "SIZE from requests.memory", FromRequest: true},
		`env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]`:    {},
		`image: nginx, envFrom: [{configMapRef: {name: env}}]`:                                {},
		`image: "node:22"`:                      {},
		`image: "example.com/kafka-exporter:1"`: {},
		`image: javascript-app`:                 {},
		`env: [{name: CHEAP_MODE, value: "1"}]`: {},
	} {
		pod := podOf(t, "containers: [{name: app, "+container+"}]")
		assert.Equal(t, want, heapOf(&pod.Containers[0], pod, nil), container)
	}
}

func podOf(t *testing.T, spec string) (pod *corev1.PodSpec) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod))
	return pod
}

func TestAHeapCanBeSetFromAConfigMapAFileOrAnotherContainer(t *testing.T) {
	configMaps := map[string]map[string]string{"env": {"OPTS": "-Xmx1536m"}}
	const limit = "resourceFieldRef: {containerName: app, resource: limits.memory}"
	for spec, want := range map[string]Heap{
		`containers: [{name: app, envFrom: [{configMapRef: {name: env}}]}]`:                                         {Setting: "-Xmx", Size: 1536 * unit.Mi},
		`containers: [{name: app, env: [{name: X, valueFrom: {configMapKeyRef: {name: env, key: OPTS}}}]}]`:         {Setting: "-Xmx", Size: 1536 * unit.Mi},
		`containers: [{name: app}], initContainers: [{name: tune, env: [{name: MAX, valueFrom: {` + limit + `}}]}]`: {Setting: "MAX from limits.memory", FromLimit: true},
		`containers: [{name: app}], volumes: [{name: v, downwardAPI: {items: [{path: max, ` + limit + `}]}}]`:       {Setting: "the file max from limits.memory", FromLimit: true},
	} {
		pod := podOf(t, spec)
		assert.Equal(t, want, FromPod(&corev1.Pod{Spec: *pod}).WithConfigMaps(pod, configMaps).Container("app").Heap, spec)
	}
}
