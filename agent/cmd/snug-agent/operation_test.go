package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
)

func (f *fixture) awaitUnready(cause string) {
	f.Helper()
	f.await("readiness to say: "+cause, func() bool {
		status, body := f.get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, cause)
	})
	status, _ := f.get("/healthz")
	assert.Equal(f, http.StatusOK, status)
}

func TestNothingIsLostWhileNATSIsAway(t *testing.T) {
	t.Parallel()
	f := newFixtureWithoutNATS(t, sharedCluster(t), noRestarts)
	f.launchAgent()
	f.awaitUnready("not connected to NATS")
	pod := f.deploy(limited(64*unit.Mi, "hold=30Mi", "await", "hold=64Mi"))
	require.NoError(t, f.load(pod, "app").AwaitStep(t.Context(), "hold=30Mi"))
	f.awaitTicks(3)
	f.load(pod, "app").GoOn()
	f.await("the kill", func() bool { return strings.Contains(f.agent.Log(), "Out of memory") })

	f.startNATS(&server.Options{})
	f.awaitUsage("app", holds(30*unit.Mi))
	f.awaitOnly(1, isKill)
	for i, r := range f.allReports() {
		assert.EqualValues(t, i+1, r.Sequence)
	}
	require.NoError(t, f.agent.AwaitHTTP(t.Context(), "http://"+f.probe+"/readyz"))
}

func TestSamplingGoesOnWhileTheAPIServerIsAway(t *testing.T) {
	t.Parallel()
	cluster.NeedRoot(t, "real cgroups")
	c := cluster.New(t)
	f := newFixtureWithoutNATS(t, c, node.Options{})
	f.startNATS(&server.Options{})
	f.startAgent()
	f.deploy(node.Container{})
	f.awaitUsage("app", anyUsage)

	c.StopAPIServer()
	f.awaitUnready("cannot watch pods")
	reports := f.awaitReports(2)
	assert.Len(t, reports[len(reports)-1].Pods, 1)

	require.NoError(t, c.StartAPIServer(t.Context()))
	f.deployAs(node.Workload{Name: "later", Containers: []node.Container{{Name: "later"}}})
	f.awaitUsage("later", anyUsage)
	require.NoError(t, f.agent.AwaitHTTP(t.Context(), "http://"+f.probe+"/readyz"))
}

func TestNewTokenAndCANeedNoRestart(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	f := newFixtureWithoutNATS(t, c, node.Options{})
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte("stale"), 0o600))
	publishCA := func(ca []byte) {
		require.NoError(t, c.Apply(t.Context(), fmt.Sprintf(
			`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: ca}, data: {ca.crt: %q}}`, f.namespace, ca)))
	}
	publishCA(nil)
	f.launchAgent("--nats-token-file", tokenFile, "--nats-ca-configmap", f.namespace+"/ca")

	for _, life := range []struct{ token, untrusted string }{{"first", "has not put a CA"}, {"second", "unknown authority"}} {
		certificate, ca := selfSigned(t, "snug-nats")
		stop := f.startNATS(&server.Options{
			Authorization: life.token, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, TLSTimeout: 60, AuthTimeout: 60,
		}, nats.Token(life.token))
		f.awaitUnready(life.untrusted)
		publishCA(ca)
		f.awaitUnready("Authorization Violation")
		require.NoError(t, os.WriteFile(tokenFile, []byte(life.token+"\n"), 0o600))
		f.awaitReports(1)
		stop()
	}
}

func selfSigned(t *testing.T, name string) (tls.Certificate, []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestWrongFlagsStopTheAgentAndAreNamed(t *testing.T) {
	t.Parallel()
	f := newFixtureWithoutNATS(t, sharedCluster(t), node.Options{})
	missing := filepath.Join(t.TempDir(), "missing")
	for _, wrong := range []string{
		"--node-name=", "--node-name=a.*", "--window=0s", "--window=2h", "--window=soon", "--log-level=loud", "--listen=nowhere",
		"--kubeconfig=" + missing, "--cgroup-root=" + t.TempDir(), "--nats-url=nats://user:secret@", "--nats-token-file=" + missing,
		"--nats-creds=" + missing, "--nats-ca=" + missing, "--nats-cert=" + missing, "--nats-ca-configmap=ca",
	} {
		f.launchAgent("--ebpf=false", wrong)
		require.Error(t, f.agent.Wait(), wrong)
		flag, _, _ := strings.Cut(wrong, "=")
		assert.Contains(t, f.agent.Log(), flag)
		assert.NotContains(t, f.agent.Log(), "secret")
	}
}
