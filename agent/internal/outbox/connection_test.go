package outbox

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/cluster"
)

func TestAServerThatFallsSilentIsDialledAgain(t *testing.T) {
	t.Parallel()
	srv, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	defer srv.Shutdown()
	door, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer door.Close()
	require.NoError(t, door.(*net.TCPListener).SetDeadline(time.Now().Add(cluster.Patience)))
	link, err := NewLink("node", LinkConfig{URL: door.Addr().String()})
	require.NoError(t, err)
	go link.Run(t.Context())

	outer, err := door.Accept()
	require.NoError(t, err)
	defer outer.Close()
	inner, err := srv.InProcessConn()
	require.NoError(t, err)
	go func() { _, _ = io.Copy(outer, inner) }()
	go func() { _, _ = io.Copy(inner, outer) }()
	require.Eventually(t, func() bool { return link.Ready() == nil }, cluster.Patience, 10*time.Millisecond)

	require.NoError(t, inner.Close()) // the agent's side stays open
	require.Error(t, link.Publish(t.Context(), Message{Subject: report.UrgentSubject("node")}))
	again, err := door.Accept()
	require.NoError(t, err)
	require.NoError(t, again.Close())
}
