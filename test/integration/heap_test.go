package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/tools"
)

func TestEveryRouteKeepsTheLimitOfARealJVMAndARealNodeJS(t *testing.T) {
	s := newSite(t, "--resize", "--webhook", "--set=mode=auto", "--set=warm-up=8s", "--set=period=0s", "--set=cpu-max=300m", "--set=startup-boost=false")
	s.withWebhook("--set=mode=auto")
	n := s.withAgent(node.Options{})
	s.kubectl("patch", "node", n.Name, "--subresource=status", "-p", `{"status": {"nodeInfo": {"kubeletVersion": "v1.34.0"}}}`) // it can lower limits
	script := func(line string) string {
		path := filepath.Join(t.TempDir(), "start")
		require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+line+"\n"), 0o755))
		return "exec=" + path
	}
	pods := map[string]*node.Pod{}
	for runtime, load := range map[string]string{
		"jvm":    script(tools.Need(t, "java") + " -XX:TieredStopAtLevel=1 -m jdk.httpserver -b 127.0.0.1 -p 0"),
		"nodejs": script(tools.Need(t, "node") + " -e 'setInterval(() => {}, 1e9)'"),
		"other":  "hold=50Mi",
	} {
		pods[runtime] = s.run(n, node.Workload{Name: runtime}, 2*unit.Gi, 2*unit.Gi, load)[0]
	}

	for runtime, pod := range pods {
		t.Run(runtime, func(t *testing.T) {
			s := s.in(t)
			keeps := func(c assert.TestingT, route string, memory int64) {
				assert.Equal(c, runtime != "other", unit.Bytes(memory) == 2*unit.Gi, "%s gives %v", route, unit.Bytes(memory))
			}
			advice := s.advice("Deployment", runtime, func(c *assert.CollectT, a annotation.Container) {
				assert.Equal(c, runtime, a.Runtime)
				assert.False(c, a.Provisional)
			})
			keeps(t, "the annotation", int64(advice.Limits.Memory))
			crane, err := annotation.ParseCrane(s.annotations(t, runtime)[annotation.CraneKey])
			require.NoError(t, err)
			keeps(t, "Crane's annotation", int64(crane.Containers[0].Target.Memory))

			patch, err := s.snug("apply", "deploy/"+runtime, "-o=patch")
			require.NoError(t, err, patch)
			assert.Contains(t, patch, "cpu")
			assert.Equal(t, runtime != "other", strings.Count(patch, "memory: 2Gi") == 2, patch)

			running := s.podObject(t, &report.Pod{Name: pod.Name})
			owner := running.OwnerReferences[0]
			sibling := &report.Pod{Owner: &report.Owner{ApiVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}}
			s.eventually(func(c *assert.CollectT) {
				admitted := s.admit(c, sibling, func(p *corev1.Pod) {
					p.Spec.Containers[0].Image = running.Spec.Containers[0].Image
					p.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = *(2 * unit.Gi).Quantity()
					p.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = *(2 * unit.Gi).Quantity()
				})
				for route, p := range map[string]*corev1.Pod{"the webhook": admitted, "resizing": s.podObject(c, &report.Pod{Name: pod.Name})} {
					has := p.Spec.Containers[0].Resources
					assert.Less(c, has.Requests.Cpu().MilliValue(), int64(500), route)
					keeps(c, route, has.Limits.Memory().Value())
				}
			})
		})
	}
}
