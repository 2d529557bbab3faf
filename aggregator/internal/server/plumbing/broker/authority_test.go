package broker

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/test/cluster"
)

func TestTheCARenewsAndRepairsItself(t *testing.T) {
	ctx, c := t.Context(), cluster.Shared(t)
	s := &site{cluster: c, namespace: c.Namespace(t)}
	configMaps := c.Client.CoreV1().ConfigMaps(s.namespace)
	empty := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "snug-ca"}}
	now := time.Now()
	a := newAuthority(configMaps, "snug-ca", quiet)
	a.now = func() time.Time { return now }
	served := func() *x509.Certificate {
		certificate, err := a.tlsConfig().GetCertificate(nil)
		require.NoError(t, err)
		return certificate.Leaf
	}
	verify := func(leaf *x509.Certificate, at time.Time) error {
		roots, err := s.roots()
		require.NoError(t, err)
		_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "snug-nats", CurrentTime: at})
		return err
	}

	require.ErrorContains(t, a.reconcile(ctx), `"snug-ca" not found`)
	require.Error(t, a.ready())
	_, err := configMaps.Create(ctx, empty, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, a.reconcile(ctx))
	first := served()
	require.NoError(t, verify(first, now.Add(-10*time.Minute)), "a node's clock may be behind")

	_, err = configMaps.Update(ctx, empty, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, a.reconcile(ctx))
	assert.Same(t, first, served())
	require.NoError(t, verify(first, now), "an emptied ConfigMap is filled again")

	now = now.Add(renewAfter)
	require.NoError(t, configMaps.Delete(ctx, "snug-ca", metav1.DeleteOptions{}))
	require.Error(t, a.reconcile(ctx))
	assert.Same(t, first, served(), "a certificate is not served before its CA can be found")
	_, err = configMaps.Create(ctx, empty, metav1.CreateOptions{})
	require.NoError(t, err)

	for range 12 {
		previous := served()
		require.NoError(t, a.reconcile(ctx))
		require.NotSame(t, previous, served())
		require.NoError(t, verify(served(), now))
		require.NoError(t, verify(previous, now), "a handshake may be under way")
		now = now.Add(renewAfter)
	}
	require.Error(t, verify(first, first.NotBefore.Add(clockSlack)), "old CAs are dropped")
}
