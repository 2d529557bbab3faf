package broker

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

func TestAnOutsideNATSThatIsTooOldIsRefused(t *testing.T) {
	port := strconv.Itoa(cluster.FreePort())
	cluster.Run(t, exec.Command(tools.Need(t, "nats-server-2.9"), "--addr=127.0.0.1", "--port", port, "--jetstream", "--store_dir", t.TempDir()))
	_, err := Open(t.Context(), Config{URL: "nats://127.0.0.1:" + port, Replicas: 1, MaxDisk: defaultMaxDisk}, nil, "", quiet)
	assert.Regexp(t, `is version 2\.9\.\d+, and snug needs 2\.10 or later`, err)
	assert.NoError(t, checkVersion("2.10.0-beta.1"))
}
