package broker

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/keyutil"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// site is an embedded server with logins, in a namespace of its own.
type site struct {
	*Broker
	t         *testing.T
	cluster   *cluster.Cluster
	client    kubernetes.Interface
	namespace string
	config    Config
	log       jetstream.Stream
}

func embedded(t *testing.T) Config {
	return Config{DataDir: t.TempDir(), Listen: cluster.FreeAddress(), Replicas: 1, MaxDisk: 64 << 20, CAConfigMap: "snug-ca"}
}

func newSite(t *testing.T) *site {
	c := cluster.Shared(t)
	s := &site{t: t, cluster: c, client: c.Client, namespace: c.Namespace(t), config: embedded(t)}
	s.config.AgentServiceAccount = "agent"
	s.config.AdminListen = cluster.FreeAddress()
	for _, account := range []string{"agent", "other"} {
		_, err := c.Client.CoreV1().ServiceAccounts(s.namespace).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	_, err := c.Client.CoreV1().ConfigMaps(s.namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "snug-ca"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.open()
	return s
}

func (s *site) open() {
	var err error
	s.Broker, err = Open(s.t.Context(), s.config, s.client, s.namespace, quiet)
	require.NoError(s.t, err)
	s.t.Cleanup(s.Close)
	s.await(s.Ready)
	s.log, err = s.JetStream().CreateOrUpdateStream(s.t.Context(), jetstream.StreamConfig{
		Name: "log", Subjects: []string{report.UsagePrefix + "*", report.UrgentPrefix + "*"}, AllowRollup: true,
	})
	require.NoError(s.t, err)
}

func (s *site) await(check func() error) {
	s.t.Helper()
	require.NoError(s.t, cluster.Await(s.t.Context(), func(context.Context) error { return check() }))
}

// token is what the kubelet would project into a new pod on the node.
func (s *site) token(account, node, audience string) string {
	core := s.cluster.Client.CoreV1()
	pod, err := core.Pods(s.namespace).Create(s.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: account + "-"},
		Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: account, Containers: []corev1.Container{{Name: "agent", Image: "agent"}}},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	response, err := core.ServiceAccounts(s.namespace).CreateToken(s.t.Context(), account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences:      []string{audience},
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return response.Status.Token
}

// reissue edits a token and signs it with the test cluster's key, for tokens
// that its API server would not hand out: brief ones, and those of older versions.
func (s *site) reissue(token string, edit func(claims map[string]any)) string {
	parts := strings.Split(token, ".")
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(s.t, err)
	var claims map[string]any
	require.NoError(s.t, json.Unmarshal(payload, &claims))
	edit(claims)
	payload, err = json.Marshal(claims)
	require.NoError(s.t, err)
	signed := parts[0] + "." + base64.RawURLEncoding.EncodeToString(payload)

	key, err := keyutil.PrivateKeyFromFile(filepath.Join(s.cluster.Dir, "sa.key"))
	require.NoError(s.t, err)
	require.IsType(s.t, &ecdsa.PrivateKey{}, key)
	digest := sha256.Sum256([]byte(signed))
	r, ss, err := ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), digest[:])
	require.NoError(s.t, err)
	return signed + "." + base64.RawURLEncoding.EncodeToString(append(r.FillBytes(make([]byte, 32)), ss.FillBytes(make([]byte, 32))...))
}

func (s *site) roots() (*x509.CertPool, error) {
	configMap, err := s.cluster.Client.CoreV1().ConfigMaps(s.namespace).Get(context.Background(), "snug-ca", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(configMap.Data["ca.crt"])) {
		return nil, errors.New("the ConfigMap has no CA")
	}
	return pool, nil
}

// dial connects as an agent does.
func (s *site) dial(node string, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(s.address, append([]nats.Option{
		nats.Secure(&tls.Config{ServerName: "snug-nats", MinVersion: tls.VersionTLS13}),
		nats.ClientTLSConfig(nil, s.roots),
		nats.CustomInboxPrefix(report.InboxPrefixOf(node)),
		nats.Timeout(cluster.Patience),
		nats.IgnoreAuthErrorAbort(),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(0),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	if err == nil {
		s.t.Cleanup(conn.Close)
	}
	return conn, err
}

func (s *site) agent(node string, options ...nats.Option) (*nats.Conn, jetstream.JetStream) {
	if len(options) == 0 {
		options = []nats.Option{nats.Token(s.token("agent", node, "snug"))}
	}
	conn, err := s.dial(node, options...)
	require.NoError(s.t, err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(cluster.Patience))
	require.NoError(s.t, err)
	return conn, js
}

// stored counts the log's messages by subject.
func (s *site) stored() map[string]uint64 {
	info, err := s.log.Info(s.t.Context(), jetstream.WithSubjectFilter(">"))
	require.NoError(s.t, err)
	return info.State.Subjects
}
