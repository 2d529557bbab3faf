package benchmark

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/test/fleet"
)

// agent is one node, with a TLS connection and a login of its own.
type agent struct {
	*fleet.Node
	js jetstream.JetStream
}

type agents struct {
	all                   []*agent
	reports               atomic.Int64
	wireBytes, containers atomic.Int64
}

func (r *rig) connectAgents(ctx context.Context) error {
	r.agents.all = make([]*agent, len(r.fleet.Nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, node := range r.fleet.Nodes {
		group.Go(func() error {
			token, err := r.token(ctx, node.Name)
			if err != nil {
				return err
			}
			conn, err := nats.Connect(r.natsAddress, nats.Token(token), nats.CustomInboxPrefix(report.InboxPrefixOf(node.Name)),
				nats.Secure(&tls.Config{ServerName: "snug-nats", MinVersion: tls.VersionTLS13}), nats.ClientTLSConfig(nil, r.roots),
				nats.Timeout(30*time.Second), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1),
				nats.CustomReconnectDelay(func(int) time.Duration { return time.Second + rand.N(9*time.Second) }))
			if err != nil {
				return err
			}
			r.b.Cleanup(conn.Close)
			r.agents.all[i] = &agent{Node: node}
			r.agents.all[i].js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(30*time.Second))
			return err
		})
	}
	return group.Wait()
}

func (r *rig) token(ctx context.Context, node string) (string, error) {
	core := r.cluster.Client.CoreV1()
	pod, err := core.Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "agent-"},
		Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: "agent", Containers: []corev1.Container{{Name: "agent", Image: "snug"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	response, err := core.ServiceAccounts(namespace).CreateToken(ctx, "agent", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{"snug"}, ExpirationSeconds: new(int64(24 * 3600)),
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return response.Status.Token, nil
}

func (r *rig) roots() (*x509.CertPool, error) {
	configMap, err := r.cluster.Client.CoreV1().ConfigMaps(namespace).Get(r.b.Context(), "snug-ca", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(configMap.Data["ca.crt"])) {
		return nil, errors.New("the ConfigMap has no CA")
	}
	return pool, nil
}

func (a *agents) connected() (n int) {
	for _, agent := range a.all {
		if agent.js.Conn().IsConnected() {
			n++
		}
	}
	return n
}

func (a *agents) send(ctx context.Context, from *agent, r *report.Report) error {
	data, err := report.Encode(r)
	if err != nil {
		return err
	}
	if _, err := from.js.Publish(ctx, report.UsageSubject(from.Name), data, jetstream.WithMsgID(fmt.Sprintf("%x-%d", r.GetRun(), r.GetSequence()))); err != nil {
		if err := fleet.Publish(ctx, from.js, report.UsageSubject(from.Name), data); err != nil {
			return err
		}
	}
	a.reports.Add(1)
	a.wireBytes.Add(int64(len(data)))
	a.containers.Add(int64(2 * len(from.Pods)))
	return nil
}

// live has each node report once a minute, at a second of its own, until ctx ends.
func (a *agents) live(ctx context.Context) error {
	var group errgroup.Group
	for i, agent := range a.all {
		group.Go(func() error {
			for due := time.Now().Add(time.Minute * time.Duration(i) / time.Duration(len(a.all))); ; due = due.Add(time.Minute) {
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(time.Until(due)):
				}
				if err := a.send(ctx, agent, agent.Report(due.Add(-time.Minute), due)); err != nil && ctx.Err() == nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// reconnectSpread is the time over which agents come back after an outage.
const reconnectSpread = 10 * time.Second

// flood makes up each node's report for a minute. The function that it returns has them all send that for some minutes
// in a row, as fast as they are acknowledged. So making up samples takes nothing from what is measured.
func (a *agents) flood(from time.Time, minutes int) func(context.Context) error {
	reports := make([]*report.Report, len(a.all))
	for i, agent := range a.all {
		agent.Restart()
		reports[i] = agent.Report(from, from.Add(time.Minute))
		agent.Restart()
	}
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for i, r := range reports {
			group.Go(func() error {
				<-time.After(reconnectSpread * time.Duration(i) / time.Duration(len(a.all)))
				for left := minutes; left > 0; left-- {
					r.Node.Backlog = uint32(left - 1)
					if err := a.send(ctx, a.all[i], r); err != nil {
						return err
					}
					r.Sequence++
					r.StartUnixMillis, r.EndUnixMillis = r.GetEndUnixMillis(), r.GetEndUnixMillis()+time.Minute.Milliseconds()
				}
				return nil
			})
		}
		return group.Wait()
	}
}
