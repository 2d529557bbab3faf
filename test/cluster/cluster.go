// Package cluster runs a real Kubernetes control plane, and snug's programs, as children of a test or a demo.
//
// A package whose tests share one control plane calls Main from TestMain and Shared from each test. A test that
// breaks its control plane calls New. A program calls Start.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/snug-dev/snug/test/tools"
)

// Patience bounds every wait. It is long because a loaded machine is no reason to fail.
const Patience = 3 * time.Minute

// Options change how a control plane starts. The zero value suits most tests.
type Options struct {
	// Address is the IP that the API server listens on. The default is 127.0.0.1.
	Address string
	// RealNodes keeps the admission plugins that need kubelets and the controller manager.
	RealNodes bool
	// APIServerFlags come after the defaults, so they override them.
	APIServerFlags []string
}

// A Cluster is etcd and an API server with RBAC. Its clients act as an administrator, without a rate limit.
type Cluster struct {
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Kubeconfig string // a file
	Dir        string // holds state and logs, and is removed by Stop
	// ControllerManagerFlags are for StartControllerManager.
	ControllerManagerFlags []string

	apiServerFlags []string
	apiServer      *Process

	mu       sync.Mutex
	children []*Process
}

// Start starts a control plane and waits until it is ready. The caller must Stop it.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "snug-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start a control plane: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) error {
	address := options.Address
	if address == "" {
		address = "127.0.0.1"
	}
	port := strconv.Itoa(FreePort())
	if err := c.makeCredentials(address, port); err != nil {
		return err
	}

	etcd, peer := "http://"+FreeAddress(), "http://"+FreeAddress()
	_, err := c.startTool("etcd", "--data-dir", c.file("etcd"), "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
		"--quota-backend-bytes=8589934592", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	if err != nil {
		return err
	}

	c.apiServerFlags = []string{
		"--etcd-servers", etcd, "--bind-address", address, "--advertise-address", address, "--secure-port", port,
		"--tls-cert-file", c.file("tls.crt"), "--tls-private-key-file", c.file("tls.key"),
		"--token-auth-file", c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", c.file("sa.key"), "--service-account-signing-key-file", c.file("sa.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--kubelet-preferred-address-types=InternalIP,Hostname",
		"--allow-privileged", "--enable-priority-and-fairness=false",
	}
	if !options.RealNodes {
		// Each of these waits for a controller: to make an account, to lift a taint, to remove a finalizer.
		c.apiServerFlags = append(c.apiServerFlags, "--endpoint-reconciler-type=none",
			"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection")
	}
	c.apiServerFlags = append(c.apiServerFlags, options.APIServerFlags...)
	return c.StartAPIServer(ctx)
}

func (c *Cluster) makeCredentials(address, port string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(address, []net.IP{net.IPv4(10, 96, 0, 1)}, []string{"localhost"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	c.Config = &rest.Config{
		Host:            "https://" + net.JoinHostPort(address, port),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS:             -1,
	}
	c.Kubeconfig = c.file("kubeconfig")
	err = errors.Join(
		os.WriteFile(c.file("tls.crt"), certificate, 0o600),
		os.WriteFile(c.file("tls.key"), key, 0o600),
		os.WriteFile(c.file("sa.key"), signingKey, 0o600),
		os.WriteFile(c.file("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		c.WriteKubeconfig(c.Kubeconfig, token),
	)
	if err != nil {
		return err
	}
	return c.connect()
}

func (c *Cluster) connect() (err error) {
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return err
}

// WriteKubeconfig writes a kubeconfig for this cluster that logs in with a token.
func (c *Cluster) WriteKubeconfig(path, token string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"snug": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"snug": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"snug": {Cluster: "snug", AuthInfo: "snug"}},
		CurrentContext: "snug",
	}, path)
}

// StartAPIServer starts the API server after StopAPIServer, on the same port and with the same data.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	var err error
	if c.apiServer, err = c.startTool("kube-apiserver", c.apiServerFlags...); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, func(ctx context.Context) error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, corev1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// StopAPIServer kills the API server. etcd goes on.
func (c *Cluster) StopAPIServer() { c.apiServer.Kill() }

// APIServer returns the API server's process, which a test may pause.
func (c *Cluster) APIServer() *Process { return c.apiServer }

// StartScheduler starts kube-scheduler. Pods are bound as soon as it has caught up.
func (c *Cluster) StartScheduler(flags ...string) (*Process, error) {
	return c.startTool("kube-scheduler", append(c.componentFlags(), flags...)...)
}

// StartControllerManager starts the named controllers, such as "deployment", "replicaset", "garbagecollector" and
// "resourcequota", or all of them if none is named.
func (c *Cluster) StartControllerManager(controllers ...string) (*Process, error) {
	if len(controllers) == 0 {
		controllers = []string{"*"}
	}
	return c.startTool("kube-controller-manager", append(slices.Concat(c.componentFlags(), c.ControllerManagerFlags),
		"--controllers", strings.Join(controllers, ","), "--node-monitor-grace-period=1h",
		"--flex-volume-plugin-dir", c.file("flex"),
		"--service-account-private-key-file", c.file("sa.key"), "--root-ca-file", c.file("tls.crt"))...)
}

func (c *Cluster) componentFlags() []string {
	return []string{"--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"}
}

// Stop kills everything that the cluster started and removes its folder.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range slices.Backward(c.children) {
		child.Kill()
	}
	_ = os.RemoveAll(c.Dir)
}

func (c *Cluster) startTool(name string, args ...string) (*Process, error) {
	path, err := tools.Path(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	// Control planes of parallel tests share a few cores, and memory is the cheaper of the two. But with 150,000 pods,
	// the API server would grow until the machine had no page cache.
	cmd.Env = append(os.Environ(), "GOGC=200", "GOMEMLIMIT=8GiB")
	child, err := StartProcess(cmd, c.file(name+".log"))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.children = append(c.children, child)
	return child, nil
}

func (c *Cluster) file(name string) string { return filepath.Join(c.Dir, name) }
