package commands

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/pkg/annotation"
)

func TestApplyShowsTheDiffAndAsks(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{})
	for _, answer := range []string{"", "\n", "n\n", "yes please\n"} {
		s.input = strings.NewReader(answer)
		s.fails("nothing was changed", "apply", "deploy/web")
	}
	assert.Contains(t, s.ok("apply", "deploy/web", "--dry-run"), "patched (dry run)")
	assert.Contains(t, s.ok("apply", "deploy/web", "--dry-run=server"), "patched (server dry run)")
	s.untouched(web)

	s.input = strings.NewReader("y\n")
	assert.Equal(t, `deployment/web
  app   cpu request      1     →   250m    -75%
        cpu limit        2     →   500m    -75%
        memory request   1Gi   →   300Mi   -71%
        memory limit     2Gi   →   600Mi   -71%
  Over 2 pods: CPU frees 1500m (75%), memory frees 1448Mi (71%)

deployment/web patched
`, s.ok("apply", "deploy/web"))
	assert.Equal(t, resized, s.sizes(web))
	assert.Equal(t, "deployment/web unchanged\n", s.ok("apply", "deploy/web"))
}

func TestApplyAndUndoWorkOnEveryKind(t *testing.T) {
	s := newSite(t)
	const pod = "nodeSelector: {zone: a}, containers: [{name: app, image: app, resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 1}}}, {name: log, image: log}]"
	const advice = "[{name: app, requests: {cpu: 250m, memory: 300Mi}}, {name: log, requests: {cpu: 10m}}]"
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "CronJob", "Rollout"} {
		object := s.workload(fixture{kind: kind, pod: pod, advice: advice})
		original, name := s.podSpec(object), kind+"/web"
		s.fails("nothing to undo", "apply", name, "--undo", "--yes")
		s.ok("apply", name, "--yes", "--node-selector", "pool=small,zone=b")
		assert.Equal(t, "app 250m/0 300Mi/0, log 10m/0 0/0", s.sizes(object))
		assert.Equal(t, map[string]string{"pool": "small", "zone": "b"}, s.podSpec(object).NodeSelector)
		assert.Equal(t, original.Containers[0].Resources.Limits, s.podSpec(object).Containers[0].Resources.Limits)

		assert.Contains(t, s.ok("apply", name, "--undo", "--yes"), "restored")
		assert.Equal(t, original, s.podSpec(object))
		s.fails("nothing to undo", "apply", name, "--undo", "--yes")
	}
}

func TestUndoDoesNotOverwriteALaterEdit(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{})
	s.ok("apply", "deploy/web", "--yes")
	s.kubectl("set", "resources", "deploy/web", "--limits=memory=4Gi")
	s.fails("someone has edited the resources of app", "apply", "deploy/web", "--undo", "--yes")
	s.ok("apply", "deploy/web", "--undo", "--yes", "--force")
	assert.Equal(t, asItWas, s.sizes(web))
}

func TestUndoRefusesALaterReleasesRecord(t *testing.T) {
	s := newSite(t)
	s.workload(fixture{})
	s.kubectl("annotate", "deploy/web", `snug.dev/previous={"version":3}`)
	s.fails("a later release of snug wrote", "apply", "deploy/web", "--undo", "--yes")
}

func TestApplyWorksFromAnyonesCraneAnnotation(t *testing.T) {
	s := newSite(t)
	value := "# by another tool\ncontainers:\n- containerName: app\n  target:\n    cpu: 114m\n    memory: \"58243235\"\n"
	web := s.workload(fixture{advice: "none", annotations: fmt.Sprintf("%s: %q", annotation.CraneKey, value)})
	s.ok("apply", "deploy", "web", "--yes")
	assert.Equal(t, "app 114m/2 58243235/2Gi", s.sizes(web), "it knows nothing of peaks or runtimes")

	for name, test := range map[string]struct{ annotations, resources, want string }{
		"ratio":      {"policy.snug.dev/limits: keep-ratio,", roomy, "app 114m/228m 58243235/112Mi"},
		"equal":      {"", "resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}", "app 114m/0 0/1Gi"},
		"guaranteed": {"", "resources: {limits: {cpu: 100m, memory: 1Gi}}", "app 114m/114m 0/1Gi"},
	} {
		other := s.workload(fixture{
			name: name, advice: "none", annotations: fmt.Sprintf("%s %s: %q", test.annotations, annotation.CraneKey, value),
			pod: "containers: [{name: app, image: app, " + test.resources + "}]",
		})
		s.ok("apply", "deploy", name, "--yes")
		assert.Equal(t, test.want, s.sizes(other))
	}

	broken := s.workload(fixture{name: "broken", advice: "none", annotations: annotation.CraneKey + ": 'containers: [{containerName: app, target: {cpu: lots}}]'"})
	s.fails(`"lots" is not a quantity`, "apply", "deploy/broken", "--yes")
	s.untouched(broken)
}

func TestACustomControllersAdviceComesFromItsRecommendation(t *testing.T) {
	s := newSite(t)
	rollout := s.workload(fixture{kind: "Rollout", advice: "none"})
	s.create(`{apiVersion: analysis.crane.io/v1alpha1, kind: Recommendation, metadata: {name: web},
  spec: {type: Resource, targetRef: {apiVersion: example.com/v1, kind: Rollout, name: web}},
  status: {recommendedValue: "resourceRequest: {containers: [{containerName: app, target: {cpu: 250m, memory: 300Mi}}]}"}}`)
	assert.Contains(t, s.ok("apply", "--all", "--yes"), "rollout/web patched")
	assert.Equal(t, "app 250m/2 300Mi/2Gi", s.sizes(rollout))
}

const (
	mixedPod = "initContainers: [{name: first, image: app}, {name: migrate, image: app, " + roomy + "}, {name: proxy, image: app, restartPolicy: Always, " + roomy + "}], " +
		"containers: [{name: log, image: app}, {name: app, image: app, " + roomy + "}]"
	mixedAdvice = `[{name: app, requests: {cpu: 250m, memory: 300Mi}}, {name: istio-proxy, injected: true, requests: {cpu: 50m}},
  {name: migrate, role: init, requests: {cpu: 100m}}, {name: proxy, role: sidecar, requests: {memory: 64Mi}}]`
	mixedResized = "first 0/0 0/0, migrate 100m/200m 1Gi/2Gi, proxy 1/2 64Mi/128Mi, log 0/0 0/0, " + resized
)

func TestInitContainersAndSidecarsAreSizedInPlaceAndInjectedOnesLeftOut(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{pod: mixedPod, advice: mixedAdvice})
	assert.Regexp(t, `istio-proxy .*50m.*injected`, s.ok("get"))
	assert.Contains(t, s.ok("apply", "deploy/web", "--yes"), "istio-proxy is not in the template")
	assert.Equal(t, mixedResized, s.sizes(web))
	s.admits(web)
}

func TestKubectlAndKustomizeAcceptThePatch(t *testing.T) {
	for _, kind := range []string{"Deployment", "CronJob", "Rollout"} {
		s := newSite(t)
		f := fixture{kind: kind, pod: mixedPod, advice: mixedAdvice, metadata: "namespace: " + s.namespace + ","}
		object := s.workload(f)
		patch := s.ok("apply", kind+"/web", "-o", "patch", "--node-selector", "pool=true")
		s.untouched(object)
		assert.NotContains(t, patch, "istio-proxy")

		patchType, target := "strategic", ""
		if kind == "Rollout" {
			patchType, target = "json", ", target: {kind: Rollout, name: web}"
		}
		dir := t.TempDir()
		for name, text := range map[string]string{
			"base.yaml": "---\n" + f.manifest(), "patch.yaml": patch,
			"kustomization.yaml": "resources: [base.yaml]\npatches: [{path: patch.yaml" + target + "}]\n",
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		assert.Equal(t, mixedResized, s.sizesIn(s.parse(s.kubectl("kustomize", dir))), kind)

		s.kubectl("patch", kind+"/web", "--type", patchType, "--patch-file", filepath.Join(dir, "patch.yaml"))
		assert.Equal(t, mixedResized, s.sizes(object), kind)
		assert.Equal(t, map[string]string{"pool": "true"}, s.podSpec(object).NodeSelector)
	}
}

func TestAPodStandsForItsOwnerWhichOthersMayBeEditing(t *testing.T) {
	s := newSite(t)
	db := s.workload(fixture{kind: "StatefulSet", name: "db"})
	s.create("{apiVersion: v1, kind: Pod, metadata: {" + ownedBy(db) + " name: db-0}, spec: {containers: [{name: app, image: app}]}}")

	ctx, stop := context.WithCancel(t.Context())
	var editor sync.WaitGroup
	var image string
	started := make(chan struct{})
	editor.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			image = fmt.Sprint("app:", i)
			patch := fmt.Appendf(nil, `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": %q}]}}}}`, image)
			_, err := s.Client.AppsV1().StatefulSets(s.namespace).Patch(t.Context(), "db", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			assert.NoError(t, err)
			if i == 0 {
				close(started)
			}
		}
	})
	<-started
	r := s.snug("apply", "pod/db-0", "sts/db", "--yes")
	stop()
	editor.Wait()

	require.Zero(t, r.code, r.err)
	assert.Equal(t, 1, strings.Count(r.out, "statefulset/db patched"))
	assert.Equal(t, resized, s.sizes(db))
	assert.Equal(t, image, s.podSpec(db).Containers[0].Image)
}

func TestOwnersAreFollowedToTheFirstBuiltInWorkloadOrElseTheTop(t *testing.T) {
	s := newSite(t)
	top := s.workload(fixture{kind: "Rollout"})
	for kind, want := range map[string]string{"ReplicaSet": "rollout/web ", "StatefulSet": "statefulset/web "} {
		between, pod := s.workload(fixture{kind: kind, metadata: ownedBy(top)}), strings.ToLower(kind)
		s.create("{apiVersion: v1, kind: Pod, metadata: {" + ownedBy(between) + " name: " + pod + "}, spec: {containers: [{name: app, image: app}]}}")
		assert.Contains(t, s.ok("get", "pod/"+pod), want)
	}
	s.workload(fixture{kind: "ReplicaSet", name: "bare"})
	s.fails("belongs to no workload", "get", "rs/bare")
}

// hesitation is a user who does something else before answering yes.
type hesitation func()

func (h hesitation) Read(p []byte) (int, error) {
	h()
	return copy(p, "y\n"), nil
}

func TestEditsWhileTheQuestionIsOpen(t *testing.T) {
	s := newSite(t)
	web, api := s.workload(fixture{}), s.workload(fixture{name: "api"})
	s.input = hesitation(func() {
		s.kubectl("patch", "deploy/web", "--type=json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0", "value": {"name": "new", "image": "new"}}]`)
		s.kubectl("set", "resources", "deploy/api", "--limits=memory=4Gi")
	})
	s.fails("deployment/api: it changed since the plan was made", "apply", "--all")
	assert.Equal(t, "new 0/0 0/0, "+resized, s.sizes(web), "another edit survives")
	assert.Equal(t, "app 1/2 1Gi/4Gi", s.sizes(api), "an edit of the same values wins")
}

func TestBadCommandLines(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{})
	s.create("{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: app, image: app}]}}")
	for line, words := range map[string]string{
		"apply -y":                               "either name workloads",
		"apply -y deploy":                        "either name workloads",
		"apply -y deploy/web --all":              "either name workloads",
		"apply -y deploy/web -l a=b":             "names or a selector",
		"apply -y deploy/web -A":                 "across all namespaces",
		"apply -y web":                           `doesn't have a resource type "web"`,
		"apply -y deploy/":                       "TYPE/NAME",
		"apply -y deploy/gone":                   `"gone" not found`,
		"apply -y pod/bare":                      "belongs to no workload",
		"apply -y deploy/web --dry-run=maybe":    "none, client or server",
		"apply -y deploy/web --node-selector=a":  "key=value",
		"apply -y --all --node-selector=a=b/c":   "a valid label",
		"apply -y -l a=(":                        "read the selector",
		"get pods":                               "not a workload",
		"get -o xml":                             "wide, json, yaml, csv",
		"explain":                                "name one workload",
		"status --aggregator-url=127.0.0.1:9091": "is not a URL",
	} {
		s.fails(words, strings.Fields(line)...)
	}
	s.untouched(web)
}
