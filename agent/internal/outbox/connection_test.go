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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	require.NoError(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(cluster.Patience)))
	connection, err := NewConnection("node", NATSConfig{URL: listener.Addr().String()})
	require.NoError(t, err)
	go connection.Run(t.Context())

	outer, err := listener.Accept()
	require.NoError(t, err)
	defer outer.Close()
	inner, err := srv.InProcessConn()
	require.NoError(t, err)
	go func() { _, _ = io.Copy(outer, inner) }()
	go func() { _, _ = io.Copy(inner, outer) }()
	require.Eventually(t, func() bool { return connection.Ready() == nil }, cluster.Patience, 10*time.Millisecond)

	require.NoError(t, inner.Close()) // the agent's side stays open
	require.Error(t, connection.Publish(t.Context(), Message{Subject: report.UrgentSubject("node")}))
	again, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, again.Close())
}
