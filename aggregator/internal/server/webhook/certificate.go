package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/kube"
)

const (
	// A certificate is replaced after a third of its life, which leaves two days for an API server that is away.
	certificateLife = 3 * 24 * time.Hour
	// Every API server has seen a new certificate after this long.
	spread = 10 * time.Second
	// mostCertificates bounds the bundle under a crash loop. A replica whose own is dropped puts it back.
	mostCertificates = 16
)

// Certificates keeps one replica's key, which never leaves its memory. Each replica signs its own certificate, and keeps
// that in the caBundle of the webhook's configuration, beside those of the others.
type Certificates struct {
	Client kubernetes.Interface
	// Configuration names the MutatingWebhookConfiguration.
	Configuration string
	Clock         clock.PassiveClock

	serving atomic.Pointer[tls.Certificate]
	failure atomic.Pointer[error]
	// next is trusted since nextSince, and not yet served.
	next      *tls.Certificate
	nextSince time.Time
}

// Get is for tls.Config.GetCertificate.
func (c *Certificates) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.serving.Load(), c.Ready()
}

// Ready fails until the API server has been given a certificate to trust.
func (c *Certificates) Ready() error {
	if c.serving.Load() != nil {
		return nil
	}
	return cmp.Or(ptr.Deref(c.failure.Load(), nil), errors.New("the certificate is not published yet"))
}

// Run keeps the certificate current and trusted until ctx ends.
func (c *Certificates) Run(ctx context.Context, log *slog.Logger) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.Renew(ctx) }); err != nil {
			c.failure.Store(new(fmt.Errorf("publish the certificate in MutatingWebhookConfiguration %s: %w", c.Configuration, err)))
			log.Warn("this is retried", "error", *c.failure.Load())
		}
	}, spread/2)
}

// Renew takes the next step, if one is due.
func (c *Certificates) Renew(ctx context.Context) error {
	client := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := client.Get(ctx, c.Configuration, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if len(configuration.Webhooks) != 1 {
		return fmt.Errorf("it has %d webhooks, and must have one", len(configuration.Webhooks))
	}
	target, serving, now := &configuration.Webhooks[0].ClientConfig, c.serving.Load(), c.Clock.Now()
	if c.next == nil && (serving == nil || serving.Leaf.NotAfter.Sub(now) < certificateLife*2/3) {
		if c.next, err = newCertificate(hostOf(target), now); err != nil {
			return err
		}
	}
	if bundle := trusting(target.CABundle, now, serving, c.next); !bytes.Equal(bundle, target.CABundle) {
		target.CABundle = bundle
		if _, err := client.Update(ctx, configuration, metav1.UpdateOptions{FieldManager: kube.FieldManager}); err != nil {
			return err
		}
	}
	if c.next != nil && c.nextSince.IsZero() {
		c.nextSince = now
	}
	if c.next != nil && (serving == nil || now.Sub(c.nextSince) >= spread) {
		c.serving.Store(c.next)
		c.next, c.nextSince = nil, time.Time{}
	}
	return nil
}

func hostOf(target *registrationv1.WebhookClientConfig) string {
	if s := target.Service; s != nil {
		return s.Name + "." + s.Namespace + ".svc"
	}
	address, _ := url.Parse(*target.URL) // the API server has checked it
	return address.Hostname()
}

// trusting is a bundle with the given certificates, which may be nil, and without those that have expired.
func trusting(bundle []byte, now time.Time, own ...*tls.Certificate) []byte {
	all, _ := cert.ParseCertsPEM(bundle) // one that cannot be read is made anew
	all = slices.DeleteFunc(all, func(c *x509.Certificate) bool { return now.After(c.NotAfter) })
	for _, c := range own {
		if c != nil && !slices.ContainsFunc(all, c.Leaf.Equal) {
			all = append(all, c.Leaf)
		}
	}
	bundle, _ = cert.EncodeCertificates(all[max(len(all)-mostCertificates, 0):]...) // it writes to memory
	return bundle
}

func newCertificate(host string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "snug-webhook"}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(certificateLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
