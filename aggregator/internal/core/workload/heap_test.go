package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestAHeapFollowsTheLimitOnlyWhereItIsSizedFromIt(t *testing.T) {
	fromLimit := &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}
	assert.True(t, heapFromLimit(&corev1.Container{Args: []string{"-Xms64m -XX:MaxRAMPercentage=75"}}))
	assert.True(t, heapFromLimit(&corev1.Container{Env: []corev1.EnvVar{{Name: "JAVA_TOOL_OPTIONS", Value: "-XX:MaxRAMPercentage=75"}}}))
	assert.True(t, heapFromLimit(&corev1.Container{Env: []corev1.EnvVar{{Name: "GOMEMLIMIT", ValueFrom: fromLimit}}}))
	assert.False(t, heapFromLimit(&corev1.Container{Args: []string{"-Xmx2g"}, Env: []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "1GiB"}}}))
}
