package commands

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const databaseCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: clusters.postgresql.cnpg.io},
  spec: {group: postgresql.cnpg.io, scope: Namespaced, names: {kind: Cluster, plural: clusters},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

const database = `apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
spec:
  instances: 3
  resources:
    requests: {cpu: %s, memory: 4Gi}
`

const databaseAdvice = `{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation, metadata: {name: db, annotations: {snug.dev/recommendation:
  '{"version": 1, "meanPods": 3, "containers": [
    {"name": "bootstrap-controller", "role": "init", "requests": {"cpu": "10m"}, "running": {"requests": {"cpu": "2", "memory": "4Gi"}}},
    {"name": "exporter", "role": "app", "requests": {"cpu": "10m"}, "running": {"requests": {"cpu": "100m"}}},
    {"name": "postgres", "role": "app", "requests": {"cpu": "500m", "memory": "4Gi"}, "running": {"requests": {"cpu": "2", "memory": "4Gi"}}}]}'}},
  spec: {type: Resource, targetRef: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db}}}`

func TestAnOperatorThatMakesPodsIsSizedInItsOwnField(t *testing.T) {
	s := newSite(t)
	require.NoError(t, s.Apply(t.Context(), "---\n"+databaseCRD))
	s.kubectl("wait", "--for=condition=Established", "crd/clusters.postgresql.cnpg.io")
	c := s.checkout(map[string]string{"db.yaml": fmt.Sprintf(database, "2")})
	s.kubectl("apply", "-f", c.dir)
	s.create(databaseAdvice)

	s.fails("in Cluster db, set exporter: {requests: {cpu: 10m}}; spec.resources: {requests: {cpu: 500m, memory: 4Gi}}, or in a checkout",
		"apply", "cluster/db", "--yes", "--force")
	s.fails("no pod template", "apply", "cluster/db", "-o=patch")

	s.create(`{apiVersion: v1, kind: LimitRange, metadata: {name: least}, spec: {limits: [{type: Pod, min: {cpu: 1}}]}}`)
	s.fails("LimitRange least", "apply", "cluster/db", "--to", c.dir)
	s.kubectl("delete", "limitrange/least")

	out := s.ok("apply", "--all", "--to", c.dir)
	assert.Contains(t, out, "exporter stays as it is")
	assert.Contains(t, out, "CPU frees 4500m", "three pods, and nothing of the exporter")
	assert.Equal(t, fmt.Sprintf(database, "500m"), c.read("db.yaml"))
	assert.Equal(t, "No file changed.\n", s.ok("apply", "cluster/db", "--to", c.dir))
}
