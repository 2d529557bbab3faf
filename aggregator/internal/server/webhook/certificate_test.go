package webhook

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func TestEachReplicaIsTrustedAllAlongAndTheBundleStaysSmall(t *testing.T) {
	c, clock := cluster.Shared(t), clocktesting.NewFakePassiveClock(time.Now())
	install := func() {
		_, err := c.Kubectl(t.Context(), `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: snug},
  webhooks: [{name: pods.snug.dev, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: hook, namespace: snug}}}]}`, "replace", "--force", "-f", "-")
		require.NoError(t, err)
	}
	bundle := func() []byte {
		found, err := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "snug", metav1.GetOptions{})
		require.NoError(t, err)
		return found.Webhooks[0].ClientConfig.CABundle
	}
	verify := func(replica *Certificates, bundle []byte) {
		roots, err := cert.NewPoolFromBytes(bundle)
		require.NoError(t, err)
		served, err := replica.Get(nil)
		require.NoError(t, err)
		_, err = served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook.snug.svc", CurrentTime: clock.Now()})
		require.NoError(t, err)
	}
	replicas := []*Certificates{{Client: c.Client, Configuration: "snug", Clock: clock}, {Client: c.Client, Configuration: "snug", Clock: clock}}
	require.Error(t, replicas[0].Ready())
	install()
	for step := range 60 {
		earlier := bundle()
		for _, replica := range replicas {
			require.NoError(t, replica.Renew(t.Context()))
			if verify(replica, bundle()); step > 0 {
				verify(replica, earlier) // as an API server that lags has it
			}
		}
		clock.SetTime(clock.Now().Add(4 * time.Hour))
	}
	all, err := cert.ParseCertsPEM(bundle())
	require.NoError(t, err)
	assert.LessOrEqual(t, len(all), 8)

	install()
	require.NoError(t, replicas[0].Renew(t.Context()))
	verify(replicas[0], bundle())
}
