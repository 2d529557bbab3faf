package commands

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// answerAfter says yes at the prompt, once something else has happened.
type answerAfter func()

func (happen answerAfter) Read(p []byte) (int, error) {
	happen()
	return copy(p, "y\n"), io.EOF
}

// viaPrompt and viaDashboard show a change, let something happen, and confirm. They return why nothing was written.
func (s *site) viaPrompt(pool string, undo bool, happen func()) string {
	args := []string{"apply", "deploy/web", fmt.Sprint("--undo=", undo)}
	if pool != "" {
		args = []string{"apply", "deploy/web", "--node-selector", pool}
	}
	s.input = answerAfter(happen)
	r := s.snug(args...)
	assert.Equal(s.t, 1, r.code, r.out)
	return r.err
}

func (s *site) viaDashboard(pool string, undo bool, happen func()) string {
	ctx, stop := context.WithCancel(s.t.Context())
	printed, out := io.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { s.run(ctx, out, "ui", "--port=0") })
	defer serving.Wait()
	defer stop()
	address := must(url.Parse(strings.TrimSpace(must(bufio.NewReader(printed).ReadString('\n')))))
	post := func(route, body string) (int, string) {
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address.Host+"/api/"+route, strings.NewReader(body)))
		request.Header.Set("Authorization", "Bearer "+address.Query().Get("token"))
		response, err := http.DefaultClient.Do(request)
		require.NoError(s.t, err)
		defer response.Body.Close()
		return response.StatusCode, string(must(io.ReadAll(response.Body)))
	}
	_, preview := post("preview", fmt.Sprintf(`{"workload": {"group": "apps", "kind": "Deployment", "namespace": %q, "name": "web"}, "nodeSelector": %q, "undo": %t}`, s.namespace, pool, undo))
	id := decode[struct{ ID string }](s.t, preview).ID
	require.NotEmpty(s.t, id, preview)
	happen()
	status, answer := post("apply", fmt.Sprintf(`{"id": %q}`, id))
	assert.Equal(s.t, http.StatusConflict, status, answer)
	return answer
}

func (s *site) quota(hard, used string) {
	s.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: " + hard + "}}}")
	s.kubectl("patch", "quota/team", "--subresource=status", "--type=merge", "-p", `{"status": {"used": {"requests.cpu": "`+used+`"}}}`)
}

func (s *site) node(name, labels string) {
	s.create("{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {" + labels + "}}, status: {allocatable: {cpu: 8, memory: 32Gi}}}")
}

func TestWhatChangesBetweenThePreviewAndTheWriteStopsTheWrite(t *testing.T) {
	setPool := func(s *site) {
		s.kubectl("patch", "deploy/web", "--type=merge", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"pool": "theirs"}}}}}`)
	}
	for name, test := range map[string]struct {
		before, meanwhile func(*site)
		pool, says        string
		undo              bool
	}{
		"a kill raises the advice": {says: "app was OOM-killed", meanwhile: func(s *site) {
			s.kubectl("annotate", "--overwrite", "deploy/web", `snug.dev/recommendation={"version": 1, "containers": [{"name": "app",
				"requests": {"cpu": "250m", "memory": "2458Mi"}, "lastOOM": {"time": "2026-01-01T00:00:00Z", "cause": "limit", "floor": "2458Mi"}}]}`)
		}},
		"a colleague sets the selector": {pool: "pool=spot", meanwhile: setPool, says: "node selector pool would now go from theirs to spot"},
		"a colleague sets the selector that is being undone": {undo: true, meanwhile: setPool, says: "someone has edited the node selector pool", before: func(s *site) {
			s.ok("apply", "deploy/web", "--yes", "--node-selector", "pool=spot")
		}},
		"a colleague applies a move": {says: "someone else has applied", meanwhile: func(s *site) {
			s.ok("apply", "deploy/web", "--yes", "--raise-only", "--node-selector", "pool=spot")
		}},
		"a LimitRange is added": {says: "the minimum of LimitRange floor", meanwhile: func(s *site) {
			s.create("{apiVersion: v1, kind: LimitRange, metadata: {name: floor}, spec: {limits: [{type: Container, min: {cpu: 500m}}]}}")
		}},
		"a small quota is added": {says: "ResourceQuota team allows", meanwhile: func(s *site) { s.quota("400m", "2") }},
		"replicas grow under a quota": {
			says: "8 pods of 250m", before: func(s *site) { s.quota("1900m", "1") }, meanwhile: func(s *site) { s.kubectl("scale", "deploy/web", "--replicas=8") },
		},
		"the rollout is paused": {says: "someone has edited its spec.paused", meanwhile: func(s *site) { s.kubectl("rollout", "pause", "deploy/web") }},
		"the strategy is edited": {says: "someone has edited its spec.strategy", meanwhile: func(s *site) {
			s.kubectl("patch", "deploy/web", "-p", `{"spec": {"strategy": {"type": "RollingUpdate"}}}`)
		}},
		"an HPA is added": {says: "HPA scaler scales at 50% of it", meanwhile: func(s *site) { s.create(hpa(halfTheRequest)) }},
		"the pool's only node is relabelled": {pool: "pool=spot", says: "no node could hold a pod", meanwhile: func(s *site) {
			s.kubectl("label", "--overwrite", "node/only", "pool=other")
		}},
	} {
		for route, confirm := range map[string]func(*site, string, bool, func()) string{"prompt": (*site).viaPrompt, "dashboard": (*site).viaDashboard} {
			t.Run(name+"/"+route, func(t *testing.T) {
				s := newSite(t)
				s.node("only", "pool: spot")
				web := s.workload(fixture{spec: "replicas: 2, strategy: {type: Recreate},"})
				if test.before != nil {
					test.before(s)
				}
				var theirs *unstructured.Unstructured
				said := confirm(s, test.pool, test.undo, func() {
					test.meanwhile(&site{Cluster: s.Cluster, t: t, namespace: s.namespace, kubeconfig: s.kubeconfig})
					theirs = s.reread(web)
				})
				assert.Contains(t, said, "nothing was written")
				assert.Contains(t, said, test.says)
				assert.Equal(t, theirs, s.reread(web))
			})
		}
	}
}

func TestEveryRefusalIsShownAndEachIsForcedByItsName(t *testing.T) {
	s := newSite(t)
	s.node("only", "pool: spot")
	web := s.workload(fixture{provisional: true})
	args := []string{"apply", "deploy/web", "--yes", "--node-selector", "pool=sopt"}
	assert.Regexp(t, `(?s)is provisional.*--force=provisional.*no node could hold.*--force=nodes`, s.snug(args...).err)
	r := s.snug(append(args, "--force=provisional")...)
	assert.Contains(t, r.err, "no node could hold")
	assert.NotContains(t, r.err, "is provisional")
	s.fails(`"node" is no check`, append(args, "--force=node")...)
	s.untouched(web)
	s.ok(append(args, "--force=provisional,nodes")...)
	assert.Equal(t, resized, s.sizes(web))
}

func TestAPoolThatCannotBeCheckedTakesForceToo(t *testing.T) {
	s := newSite(t)
	web := s.workload(fixture{})
	s.user("[{apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}]")
	s.fails("you may not list nodes, so snug cannot tell whether any has pool=spot", "apply", "deploy/web", "--yes", "--node-selector", "pool=spot")
	s.untouched(web)
	s.ok("apply", "deploy/web", "--yes", "--node-selector", "pool=spot", "--force=unchecked")
}

func TestMovingADaemonSetSaysHowManyNodesItLeaves(t *testing.T) {
	s := newSite(t)
	for name, pool := range map[string]string{"a": "spot", "b": "main", "c": "main"} {
		s.node(name, "pool: "+pool)
	}
	s.workload(fixture{kind: "DaemonSet"})
	assert.Contains(t, s.ok("apply", "ds/web", "--dry-run", "--node-selector", "pool=spot"), "leaves 2 of the 3 nodes")
}

func TestThePromptSaysWhatBecomesOfThePods(t *testing.T) {
	for want, f := range map[string]fixture{
		"Its next run gets the new values.":         {kind: "CronJob"},
		"Its pods are replaced once it is resumed.": {spec: "paused: true,"},
	} {
		s := newSite(t)
		s.workload(f)
		assert.Contains(t, s.snug("apply", "--all").err, want)
	}
}
