package handsoff

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

const home = "snug"

// A site is a control plane, which many sides share.
type site struct {
	*cluster.Cluster
	t   testing.TB
	ctx context.Context
	// stop ends the site, with all that runs on it.
	stop func()

	podCache        corelisters.PodLister
	quotaCache      corelisters.ResourceQuotaLister
	deploymentCache appslisters.DeploymentLister
	replicaSetCache appslisters.ReplicaSetLister
	sides           sync.Map // by name
	simulating      sync.WaitGroup

	aggregator, webhook program
	js                  jetstream.JetStream
}

func newSite(t testing.TB) *site {
	ctx, cancel := context.WithCancel(t.Context())
	s := &site{Cluster: cluster.New(t), t: t, ctx: ctx}
	s.stop = sync.OnceFunc(func() {
		cancel()
		s.simulating.Wait()
		s.aggregator.kill()
		s.webhook.kill()
		s.Stop()
	})
	t.Cleanup(s.stop)
	s.ServePodMetrics(t, func(r *http.Request) []string {
		found, _ := s.sides.Load(filepath.Base(filepath.Dir(r.URL.Path)))
		if found == nil {
			return nil
		}
		return found.(*side).podMetrics(strings.TrimPrefix(r.URL.Query().Get("labelSelector"), "app="))
	})
	s.ControllerManagerFlags = []string{
		"--horizontal-pod-autoscaler-sync-period=2s", "--horizontal-pod-autoscaler-downscale-stabilization=3s",
		"--horizontal-pod-autoscaler-cpu-initialization-period=0s", "--horizontal-pod-autoscaler-initial-readiness-delay=0s",
	}
	_, err := s.StartControllerManager("deployment", "replicaset", "statefulset", "daemonset", "resourcequota", "horizontalpodautoscaling")
	require.NoError(t, err)
	_, err = s.StartScheduler()
	require.NoError(t, err)

	caches := informers.NewSharedInformerFactory(s.Client, 0)
	s.podCache, s.quotaCache = caches.Core().V1().Pods().Lister(), caches.Core().V1().ResourceQuotas().Lister()
	s.deploymentCache, s.replicaSetCache = caches.Apps().V1().Deployments().Lister(), caches.Apps().V1().ReplicaSets().Lister()
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(ctx.Done())
	return s
}

func (s *site) newSide(name, mode string) *side {
	side := &side{
		site: s, name: name, mode: mode, outbox: make(chan message, 4096),
		running: map[types.UID]*runningPod{}, ranShort: map[string]bool{}, byHand: map[types.UID]bool{},
	}
	s.sides.Store(name, side)
	s.simulating.Go(func() { wait.UntilWithContext(s.ctx, side.tick, window/4) })
	s.simulating.Go(side.deliver)
	return side
}

// A program is one of snug's servers.
type program struct {
	args    []string
	health  string
	process *cluster.Process
}

func (p *program) kill() {
	if p.process != nil {
		p.process.Kill()
		p.process = nil
	}
}

// start does nothing to a program that runs.
func (s *site) start(p *program) {
	if p.process == nil {
		p.process = cluster.Run(s.t, s.command("snug-aggregator", append(p.args, "--listen", p.health)...))
	}
	require.NoError(s.t, p.process.AwaitHTTP(s.ctx, "http://"+p.health+"/readyz"))
}

func (s *site) command(name string, args ...string) *exec.Cmd {
	if checkout := os.Getenv("SNUG_HANDSOFF_CHECKOUT"); checkout != "" {
		return exec.Command(filepath.Join(checkout, "bin", name), args...)
	}
	return cluster.Command(s.t, name, args...)
}

// installSnug runs the aggregator and the webhook with the chart's rights and the default policy.
func (s *site) installSnug() {
	natsAddress, webhookAddress := cluster.FreeAddress(), cluster.FreeAddress()
	chart := filepath.Join(cmp.Or(os.Getenv("SNUG_HANDSOFF_CHECKOUT"), tools.Repo()), "deploy/helm/snug")
	manifest, err := tools.Output(exec.CommandContext(s.ctx, tools.Need(s.t, "helm"), "template", "snug", chart, "--namespace", home,
		"--kube-version=1.34.0", "--set=resize.enabled=true,webhook.enabled=true,crane.objects=false"))
	require.NoError(s.t, err)
	manifest = regexp.MustCompile(`service: \{name: snug-webhook.*`).ReplaceAllString(manifest, "url: https://"+webhookAddress)
	// A busy machine must not make pods pass unsized.
	manifest = strings.Replace(manifest, "timeoutSeconds: 2\n", "timeoutSeconds: 30\n", 1)
	require.NoError(s.t, s.CreateNamespace(s.ctx, home))
	// The chart's own pods find no node here, since none has the label of an operating system.
	require.NoError(s.t, s.Apply(s.ctx, manifest))

	as := func(account string, args ...string) program {
		kubeconfig, err := s.KubeconfigFor(s.ctx, home, account)
		require.NoError(s.t, err)
		return program{args: append(args, "--kubeconfig", kubeconfig, "--namespace", home, "--crane-objects=false", "--resize"), health: cluster.FreeAddress()}
	}
	s.aggregator = as("snug-aggregator", "--webhook", "--data-dir", s.t.TempDir(), "--nats-listen", natsAddress, "--api-listen", cluster.FreeAddress())
	s.webhook = as("snug-webhook", "webhook", "--webhook-listen", webhookAddress)
	s.start(&s.aggregator)
	s.start(&s.webhook)

	conn, err := nats.Connect(natsAddress, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond), nats.ReconnectBufSize(-1))
	require.NoError(s.t, err)
	context.AfterFunc(s.ctx, conn.Close)
	s.js, err = jetstream.New(conn)
	require.NoError(s.t, err)
}

// snug runs the command line.
func (s *site) snug(args ...string) {
	_, err := tools.Output(s.command("snug", append(args, "--kubeconfig", s.Kubeconfig)...))
	// A pod that cannot be restored fails the command. Whether it could have been is for podsAreRestored to say.
	if !slices.Contains(args, "--restore") {
		require.NoError(s.t, err)
	}
}
