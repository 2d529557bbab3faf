//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/image"
	"github.com/snug-dev/snug/test/tools"
)

func TestSlowAnUpgradeFromTheReleaseKeepsHistory(t *testing.T) {
	s := attach(t)
	release, err := tools.Release(tools.LastRelease)
	require.NoError(t, err)
	released, err := image.Snug(filepath.Join(release, "bin"), runtime.GOARCH, tools.LastRelease)
	require.NoError(t, err)
	s.install(t, filepath.Join(release, "deploy/helm/snug"), released)
	witness, _ := s.startWitness(t, s.nodes[0])
	witness.requireBump(t)

	witness.keepsHistory(t, func() {
		s.kubectl(t, "apply", "--server-side", "--force-conflicts", "-f", filepath.Join(chart, "crds"))
		// The IDs are such as OpenShift assigns, so the history also has to pass to another user.
		const ids = `aggregator.podSecurityContext={"runAsNonRoot": true, "runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000}`
		s.helm(t, "upgrade", "snug", chart, "--reset-then-reuse-values", s.imageFlag(t, todaysImage(t)), "--set-json", ids)
	})
	s.awaitReports(t, func(node nodeStatus) bool { return !strings.Contains(node.AgentVersion, tools.LastRelease) })
	t.Log(s.snug(t, "status", "--check"))
}

func TestSlowAStandbyTakesOverFromAKilledLeader(t *testing.T) {
	s := attach(t)
	s.kubectl(t, "-n", s.namespace, "create", "secret", "generic", "nats", "--from-literal=url="+s.serveNATS(t))
	s.install(t, chart, todaysImage(t), "--set=aggregator.replicas=2,nats.secret.name=nats,nats.secret.urlKey=url")
	witness, _ := s.startWitness(t, s.nodes[0])
	witness.requireBump(t)

	leader := s.active(t.Context())
	require.Contains(t, leader, "pod/snug-aggregator-")
	witness.losesNoSample(t, func() { s.kubectl(t, "-n", s.namespace, "delete", leader, "--force", "--grace-period=0") })
	assert.NotEqual(t, leader, s.active(t.Context()))
	witness.isExplained(t) // the CLI passes the standby by
	s.killAtLimit(t, s.nodes[0])
}

// serveNATS listens where the nodes reach the registry, and returns the URL with its login.
func (s *site) serveNATS(t *testing.T) string {
	host, _, _ := net.SplitHostPort(s.registry)
	addresses, err := net.InterfaceAddrs()
	require.NoError(t, err)
	if !slices.ContainsFunc(addresses, func(a net.Addr) bool { return strings.HasPrefix(a.String(), host+"/") }) {
		cluster.Unavailable(t, "needs nodes that reach this machine at the registry's address, as the lab's do")
	}
	options := &server.Options{
		Host: host, Port: server.RANDOM_PORT, Username: "snug", Password: rand.Text(), AuthTimeout: 60,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 8 << 30, NoSigs: true,
	}
	nats, err := server.NewServer(options)
	require.NoError(t, err)
	nats.Start()
	t.Cleanup(nats.Shutdown)
	require.True(t, nats.ReadyForConnections(cluster.Patience))
	return fmt.Sprintf("nats://snug:%s@%s", options.Password, nats.Addr())
}
