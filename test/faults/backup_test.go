package faults

import (
	"context"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

const natsCLIVersion = "v0.5.0"

// natsCLI returns a function that runs NATS's own command line.
func natsCLI(t *testing.T) func(server string, args ...string) {
	dir, err := tools.Cached("natscli-"+natsCLIVersion, func(dir string) error {
		install := exec.Command("go", "install", "github.com/nats-io/natscli/nats@"+natsCLIVersion)
		install.Env = append(os.Environ(), "GOBIN="+dir)
		_, err := tools.Output(install)
		return err
	})
	require.NoError(t, err)
	return func(server string, args ...string) {
		require.NoError(t, tools.Run(filepath.Join(dir, "nats"), slices.Concat([]string{"--no-context", "--timeout=1m", "--server", server}, args)...))
	}
}

// The steps are those of docs/operations.md.
func TestABackupOfTheRunningAggregatorRestoresOntoAnEmptyVolume(t *testing.T) {
	t.Parallel()
	nats, admin, backup := natsCLI(t), cluster.FreeAddress(), t.TempDir()
	s, script := usedSite(t, layout{flags: []string{"--nats-admin-listen", admin, "--checkpoint-interval=15m"}})
	// Some history is in checkpoints, and some only in the logs.
	s.stop(t)
	require.NoError(t, s.start(t.Context()))
	s.mustPlay(t, script.next(sceneLength, time.Minute))
	streams := []string{"KV_snug", "SNUG_URGENT", "SNUG_USAGE"}
	for _, stream := range streams {
		nats(admin, "stream", "backup", stream, filepath.Join(backup, stream), "--no-consumers")
	}
	backedUp := maps.Clone(script.want)
	s.mustPlay(t, script.next(sceneLength, time.Minute))

	s.stop(t)
	require.NoError(t, os.RemoveAll(s.volume()))
	program, err := natsServer()
	require.NoError(t, err)
	address := cluster.FreeAddress()
	server := cluster.Run(t, exec.Command(program, "--jetstream", "--store_dir", s.volume(), "--addr", "127.0.0.1", "--port", address[len("127.0.0.1:"):]))
	require.NoError(t, server.Await(t.Context(), func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	for _, stream := range streams {
		nats(address, "stream", "restore", filepath.Join(backup, stream))
	}
	require.NoError(t, server.Stop())

	require.NoError(t, s.start(t.Context()))
	script.want = backedUp
	require.NoError(t, s.awaitCounted(t.Context(), script))
	s.mustPlay(t, script.next(sceneLength, time.Minute))
	require.NoError(t, s.awaitCounted(t.Context(), script))
}
