package policy

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/tools"
)

// The chart's schema refuses keys that it does not know, so a new key must be added to values.yaml too.
func TestTheChartAcceptsEveryKey(t *testing.T) {
	args := []string{"template", tools.Repo("deploy/helm/snug")}
	for _, k := range keys {
		key := k.name
		args = append(args, "--set", "config."+key+"=1")
	}
	_, err := tools.Output(exec.Command(tools.Need(t, "helm"), args...))
	require.NoError(t, err)
}
