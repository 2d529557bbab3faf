package benchmark

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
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
	reports, replaced     atomic.Int64
	wireBytes, containers atomic.Int64
}

func (r *rig) connectAgents(ctx context.Context) error {
	r.agents.all = make([]*agent, len(r.fleet.Nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, node := range r.fleet.Nodes {
		group.Go(func() error {
			token, err := fleet.AgentToken(ctx, r.cluster, node.Name)
			if err != nil {
				return err
			}
			// The aggregator paces handshakes by address, and each node has its own.
			dialer := &net.Dialer{Timeout: 30 * time.Second, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(i/250), byte(1+i%250))}}
			conn, err := nats.Connect(r.natsAddress, nats.SetCustomDialer(dialer), nats.Token(token), nats.CustomInboxPrefix(report.InboxPrefixOf(node.Name)),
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

func (r *rig) roots() (*x509.CertPool, error) {
	configMap, err := r.cluster.Client.CoreV1().ConfigMaps(namespace).Get(r.b.Context(), fleet.CAConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(configMap.Data["ca.crt"])) {
		return nil, errors.New("the ConfigMap has no CA")
	}
	return pool, nil
}

// reconnects gives the time at which each agent has next logged in, which can be before the aggregator is ready.
func (a *agents) reconnects() <-chan time.Time {
	back := make(chan time.Time, len(a.all))
	for _, agent := range a.all {
		note := sync.OnceFunc(func() { back <- time.Now() })
		agent.js.Conn().SetReconnectHandler(func(*nats.Conn) { note() })
	}
	return back
}

// send takes a report, and more of it that is encoded already. Both zstd frames and protobuf messages can be joined.
func (a *agents) send(ctx context.Context, from *agent, r *report.Report, frame []byte) error {
	data, err := report.Encode(r)
	if err != nil {
		return err
	}
	data = append(data, frame...)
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

// live has each node report once a minute, at a second of its own, until ctx ends. After each report it calls then,
// unless that is nil.
func (a *agents) live(ctx context.Context, then func(context.Context, *agent, time.Time) error) error {
	var group errgroup.Group
	for i, agent := range a.all {
		group.Go(func() error {
			for due := time.Now().Add(time.Minute * time.Duration(i) / time.Duration(len(a.all))); ; due = due.Add(time.Minute) {
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(time.Until(due)):
				}
				err := a.send(ctx, agent, agent.Report(due.Add(-time.Minute), due), nil)
				if err == nil && then != nil {
					err = then(ctx, agent, due)
				}
				if err != nil && ctx.Err() == nil {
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
// in a row, as fast as they are acknowledged. The pods are encoded ahead too: all agents here share one encoder, where
// a kill would wait behind every node's report.
func (a *agents) flood(b *testing.B, from time.Time, minutes int) func(context.Context) error {
	reports, frames := make([]*report.Report, len(a.all)), make([][]byte, len(a.all))
	for i, agent := range a.all {
		agent.Restart()
		reports[i] = agent.Report(from, from.Add(time.Minute))
		agent.Restart()
		pods, err := report.Encode(&report.Report{Pods: reports[i].Pods})
		require.NoError(b, err)
		frames[i], reports[i].Pods = pods[1:], nil // past the version
	}
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for i, r := range reports {
			group.Go(func() error {
				<-time.After(reconnectSpread * time.Duration(i) / time.Duration(len(a.all)))
				for left := minutes; left > 0; left-- {
					r.Node.Backlog = uint32(left - 1)
					if err := a.send(ctx, a.all[i], r, frames[i]); err != nil {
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
