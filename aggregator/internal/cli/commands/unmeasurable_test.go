package commands

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWorkloadsOnNodesWithNoAgentAreNotMeasurable(t *testing.T) {
	s := newSite(t)
	const containers = "containers: [{name: app, image: app}]"
	s.workload(fixture{name: "iis", advice: "none", pod: "nodeSelector: {kubernetes.io/os: windows}, " + containers})
	s.workload(fixture{name: "burst", advice: "none", pod: "nodeSelector: {type: virtual-kubelet}, " + containers})
	s.workload(fixture{name: "plain", advice: "none"})
	db := s.workload(fixture{kind: "StatefulSet", name: "db", advice: "none"})
	s.create("{apiVersion: v1, kind: Pod, metadata: {" + ownedBy(db) + " name: db-0, labels: {eks.amazonaws.com/fargate-profile: all}}, spec: {" + containers + "}}")

	table := s.ok("get")
	for _, want := range []string{"iis .*not measurable: .*Windows", "burst .*not measurable: .*virtual", "db .*not measurable: .*Fargate", "plain .*it is new"} {
		assert.Regexp(t, want, table)
	}
}
