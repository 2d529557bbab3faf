package broker

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	serverName = "snug-nats"
	caKey      = "ca.crt"

	certificateLife = 90 * 24 * time.Hour
	renewAfter      = 30 * 24 * time.Hour
	clockSlack      = 24 * time.Hour // for nodes whose clocks are behind
	repairInterval  = 10 * time.Second
)

// authority makes the server's certificate and keeps its CA in a ConfigMap.
// Agents read that at each connect, so a new CA needs no hands, and a CA's key
// can be thrown away once it has signed its one certificate.
type authority struct {
	configMaps corev1.ConfigMapInterface
	name       string
	log        *slog.Logger
	now        func() time.Time

	serving  atomic.Pointer[identity]
	next     *identity // issued, and not yet known to be in the ConfigMap
	bundle   string
	lastFail atomic.Pointer[error]
}

type identity struct {
	certificate tls.Certificate
	ca          string // PEM
	issued      time.Time
}

func newAuthority(configMaps corev1.ConfigMapInterface, name string, log *slog.Logger) *authority {
	return &authority{configMaps: configMaps, name: name, log: log, now: time.Now}
}

func (a *authority) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if err := a.ready(); err != nil {
				return nil, err
			}
			return &a.serving.Load().certificate, nil
		},
	}
}

func (a *authority) ready() error {
	if a.serving.Load() != nil {
		return nil
	}
	if err := a.lastFail.Load(); err != nil {
		return *err
	}
	return errors.New("the CA is not yet published in ConfigMap " + a.name)
}

// run also puts the CA back when a Helm upgrade or a GitOps tool empties the ConfigMap.
func (a *authority) run(ctx context.Context) {
	warn := rarely(a.log, time.Minute)
	for {
		wait := repairInterval
		if err := a.reconcile(ctx); err != nil && ctx.Err() == nil {
			a.lastFail.Store(&err)
			warn("agents may be unable to connect", "error", err)
			wait = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// reconcile serves a new certificate only once agents can find its CA.
func (a *authority) reconcile(ctx context.Context) error {
	serving := a.serving.Load()
	if a.next == nil && (serving == nil || a.now().Sub(serving.issued) >= renewAfter) {
		next, err := issue(a.now(), serverName)
		if err != nil {
			return fmt.Errorf("make a certificate: %w", err)
		}
		a.next, a.bundle = next, next.ca
		if serving != nil {
			a.bundle += serving.ca
		}
	}
	if err := a.publish(ctx); err != nil {
		return fmt.Errorf("publish the CA in ConfigMap %s: %w", a.name, err)
	}
	if a.next != nil {
		a.serving.Store(a.next)
		a.next = nil
		a.log.Info("published a new CA", "configmap", a.name)
	}
	return nil
}

func (a *authority) publish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	configMap, err := a.configMaps.Get(ctx, a.name, metav1.GetOptions{})
	if err != nil || configMap.Data[caKey] == a.bundle {
		return err
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[caKey] = a.bundle
	_, err = a.configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: "snug-aggregator"})
	return err
}

func issue(now time.Time, name string) (*identity, error) {
	ca, signer, err := certify(now, nil, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "snug CA " + now.UTC().Format(time.RFC3339)},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	leaf, key, err := certify(now, ca, signer, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, err
	}
	return &identity{
		certificate: tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf},
		ca:          string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})),
		issued:      now,
	}, nil
}

// certify makes a key and its certificate, which is self-signed if parent is nil.
func certify(now time.Time, parent *x509.Certificate, signer *ecdsa.PrivateKey, template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore, template.NotAfter = now.Add(-clockSlack), now.Add(certificateLife)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return certificate, key, err
}
