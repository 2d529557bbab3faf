package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// New starts a control plane for one test, and stops it when the test ends.
func New(t testing.TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), Options{APIServerFlags: apiServerFlags})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// Attach returns a cluster that is already running. Only its clients and the methods on objects work.
func Attach(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	c := &Cluster{Config: config, Kubeconfig: kubeconfig, Dir: t.TempDir()}
	require.NoError(t, c.connect())
	return c
}

var shared func() (*Cluster, error)

// Main is the body of a TestMain whose tests call Shared. Each setup, such as (*Cluster).InstallCRDs, runs once on
// the shared control plane, which starts only if a test asks for it.
func Main(m *testing.M, setups ...func(*Cluster, context.Context) error) {
	var c *Cluster
	shared = sync.OnceValues(func() (_ *Cluster, err error) {
		if c, err = Start(context.Background(), Options{}); err != nil {
			return nil, err
		}
		for _, setup := range setups {
			if err := setup(c, context.Background()); err != nil {
				return nil, err
			}
		}
		return c, nil
	})
	m.Run()
	if c != nil {
		c.Stop()
	}
}

// Shared returns the package's control plane. Tests keep apart in it with Namespace.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	require.NotNil(t, shared, "TestMain must call cluster.Main")
	c, err := shared()
	require.NoError(t, err)
	return c
}

// Namespace makes a namespace that no other test uses.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace, err := c.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return namespace.Name
}

// Command returns a command for snug, snug-agent or snug-aggregator, which it builds if need be.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := Program(program)
	require.NoError(t, err)
	return exec.Command(path, args...)
}

// Run starts a command and kills it when the test ends. A test that fails shows the end of its log.
func Run(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd, filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			t.Errorf("%s has a data race:%.6000s", p.name(), race)
		}
		if t.Failed() {
			t.Logf("%s printed:\n%s", p.name(), p.tail())
		}
	})
	return p
}

// NeedRoot skips a test that is not run as root. Under CI=true it fails instead.
func NeedRoot(t testing.TB, why string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "needs root: "+why)
	}
}

// Unavailable skips a test that this machine cannot run. Under CI=true it fails instead, so nothing goes unchecked.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
