package ingest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/report"
)

func TestAContainersRuntimesAndHeapAreBounded(t *testing.T) {
	newer := &report.Container{Name: "app", Runtimes: []report.Runtime{99}, Heap: &report.Heap{Name: "-Xnew", SizeBytes: 1 << 30, Runtime: 99}}
	assert.NoError(t, checkContainer(newer))
	for want, c := range map[string]*report.Container{
		"it has 17 runtimes":      {Runtimes: make([]report.Runtime, 17)},
		`xxx" is no setting`:      {Heap: &report.Heap{Name: strings.Repeat("x", 129)}},
		`"-Xmx\n" is no setting`:  {Heap: &report.Heap{Name: "-Xmx\n"}},
		"the heap's size is -1":   {Heap: &report.Heap{SizeBytes: -1}},
		"the heap's size is 4611": {Heap: &report.Heap{SizeBytes: 1 << 62}},
	} {
		c.Name = "app"
		assert.ErrorContains(t, checkContainer(c), want)
	}
}
