package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAVPAIsActiveUnlessItOnlyRecommends(t *testing.T) {
	for spec, want := range map[string]bool{
		"":                                    true,
		"updatePolicy: {updateMode: Initial}": true,
		`updatePolicy: {updateMode: "Off"}`:   false,
		`resourcePolicy: {containerPolicies: [{containerName: "*", mode: "Off"}]}`:                       false,
		`resourcePolicy: {containerPolicies: [{containerName: "*", mode: "Off"}, {containerName: app}]}`: true,
		`resourcePolicy: {containerPolicies: [{containerName: proxy, mode: "Off"}]}`:                     true,
	} {
		var vpa unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte("{metadata: {namespace: shop}, spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, "+spec+"}}"), &vpa.Object))
		target, active := TargetOfVPA(&vpa)
		assert.Equal(t, Ref{"apps", "Deployment", "shop", "web"}, target)
		assert.Equal(t, want, active, spec)
	}
}
