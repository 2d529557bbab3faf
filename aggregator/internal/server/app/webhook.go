package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/server/webhook"
)

// drainTime lets the Service drop a replica that is ending before it stops answering.
const drainTime = 5 * time.Second

// WebhookOptions are the webhook's flags.
type WebhookOptions struct {
	common                 Options
	address, configuration string
}

// AddFlags registers the flags.
func (o *WebhookOptions) AddFlags(flags *pflag.FlagSet) {
	o.common.addCommonFlags(flags)
	flags.StringVar(&o.address, "webhook-listen", ":10250", "address for the API server's calls")
	flags.StringVar(&o.configuration, "configuration", "", "MutatingWebhookConfiguration to keep the certificate in; without it, snug-webhook-NAMESPACE")
	flags.BoolVar(&o.common.craneObjects, "crane-objects", true, "as for the aggregator")
	flags.BoolVar(&o.common.resize, "resize", false, "the aggregator resizes running pods, so new ones may get more CPU for their start")
}

// RunWebhook is the admission webhook. It returns nil once ctx has ended.
func RunWebhook(ctx context.Context, options WebhookOptions, version string) error {
	if err := options.common.checkCommon(); err != nil {
		return err
	}
	p, err := newProcess(&options.common, version)
	if err != nil {
		return err
	}
	defer p.http.close()
	setGCPercent(runningGCPercent)
	listener, err := net.Listen("tcp", options.address)
	if err != nil {
		return fmt.Errorf("--webhook-listen: %w", err)
	}
	defer listener.Close()
	config, err := p.webhookConfig(ctx)
	if err != nil {
		return nil //nolint:nilerr // it is retried until ctx ends
	}
	hook := webhook.New(config, p.clients, event.NewRecorder(ctx, p.clients), p.log, p.metrics)
	certificates := &webhook.Certificates{Client: p.clients.Typed, Configuration: cmp.Or(options.configuration, "snug-webhook-"+p.namespace), Clock: wallClock}
	p.http.phase.Store(&phase{ready: func() error { return cmp.Or(certificates.Ready(), hook.Ready()) }})
	server := &http.Server{
		Handler: hook, TLSConfig: &tls.Config{GetCertificate: certificates.Get, MinVersion: tls.VersionTLS12},
		ReadTimeout: 10 * time.Second, IdleTimeout: 10 * time.Minute, ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer server.Close()
	running.Go(func() { _ = server.ServeTLS(listener, "", "") }) // it ends only by Close
	running.Go(func() { certificates.Run(ctx, p.log) })
	hook.Run(ctx)
	time.Sleep(drainTime)
	return nil
}

func (p *process) webhookConfig(ctx context.Context) (config webhook.Config, err error) {
	connecting := p.newStep("waiting for the API server")
	p.http.phase.Store(&phase{ready: connecting.err})
	err = connecting.retry(ctx, func(ctx context.Context) error {
		served, err := p.clients.ServesAnalysis(ctx)
		if err != nil {
			return err
		}
		core, err := p.clients.Typed.Discovery().ServerResourcesForGroupVersion("v1")
		if err != nil {
			return err
		}
		config.Recommendations = p.craneObjects && served
		resizes := slices.ContainsFunc(core.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" })
		config.Install = target.Install{InPlace: p.resize, Webhook: true, NoResize: !resizes}
		return nil
	})
	config.Groups = p.groups
	config.Catalog = catalog.Config{Namespace: p.namespace, ConfigMap: p.configMap, Flags: p.flags, Analytics: config.Recommendations}
	return config, err
}
