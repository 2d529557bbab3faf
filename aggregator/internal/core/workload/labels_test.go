package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
)

func TestSelectorsJudgeALabelSetAsTheyDoAMap(t *testing.T) {
	for _, text := range []string{"", "app", "!app", "app=web", "app=", "app!=web", "pp=web", "tier in (a,b),app", "example.com/app notin (web)"} {
		selector, err := labels.Parse(text)
		require.NoError(t, err)
		for _, set := range []labels.Set{nil, {"app": ""}, {"app": "web"}, {"app": "web-2", "tier": "b"}, {"example.com/app": "web"}} {
			assert.Equal(t, selector.Matches(set), selector.Matches(NewLabelSet(set)), "%q on %v", text, set)
		}
	}
}
