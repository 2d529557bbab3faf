package integration

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/test/cluster"
)

func TestThePreviewIsWhatHappensAndTheCommandsSaySo(t *testing.T) {
	s := newSite(t, "--resize")
	s = s.on(s.node("plain", ""))
	s.apply("{apiVersion: v1, kind: LimitRange, metadata: {namespace: NS, name: floor}, spec: {limits: [{type: Container, min: {cpu: 200m}}]}}")
	web, _ := s.advised("web", modest)
	pod := s.pod(web, "web", "")
	out, err := cluster.Command(t, "snug", "preview", "-o=json", "-n", s.ns, "--kubeconfig", s.Kubeconfig).Output()
	require.NoError(t, err)
	var preview struct {
		Items []struct {
			Pods []struct {
				Containers []struct{ After annotation.Size }
			}
		}
	}
	require.NoError(t, json.Unmarshal(out, &preview))
	after := preview.Items[0].Pods[0].Containers[0].After
	assert.EqualValues(t, 200, after.Requests.CPU)
	s.says("Mode advise: snug resizes no pod", "explain", "deploy/web")

	s.annotate("Deployment", "web", "policy.snug.dev/mode", "auto")
	s.reaches(fmt.Sprint(after.Requests.CPU, " ", after.Requests.Memory, " ", after.Limits.Memory), pod)
	s.says("MODE REASON deployment/web .* auto, acting", "get")

	s.annotate("Deployment", "web", "policy.snug.dev/decrease-window", time.Now().UTC().AddDate(0, 0, 3).Weekday().String())
	const why = "nothing is lowered outside the decrease-window"
	s.says("auto, waiting .* deployment/web: waiting for .* more, because "+why, "get")
	s.says("Mode auto: waiting for .* more, because "+why, "explain", "deploy/web")
	s.says("Resizing: on .* auto waiting 1 deployment/web in "+s.ns+" "+why, "status")

	// The command and the aggregator restore side by side.
	text, err := cluster.Command(t, "snug", "pause", "--restore", "-o=json", "-n", s.home, "--kubeconfig", s.Kubeconfig).Output()
	assert.Regexp(t, `"namespace": "`+s.ns+`",\s+"name": "web",\s+"outcome": "restored"`, string(text), err)
	s.have(t, asCreated, pod)
	s.says("Resizing: paused .* Note: snug is paused for the whole cluster by", "status")
	s.says("auto, waiting .*because snug is paused", "get")
}
