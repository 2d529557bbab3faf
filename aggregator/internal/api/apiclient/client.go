// Package apiclient reads from the aggregator's API, at a URL or by port-forward.
package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// ErrNoHistory says that the aggregator has no samples or kills of a workload.
var ErrNoHistory = errors.New("the aggregator has no history of it")

const requestTimeout = 30 * time.Second

// Client reads from the active aggregator, and follows it when another takes over. It is safe for concurrent use.
type Client struct {
	http      *http.Client
	addresses func(context.Context) ([]string, error)
	active    atomic.Pointer[string]
}

// NewClient reads from the API at a URL.
func NewClient(address string) (*Client, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a URL such as http://127.0.0.1:9091", address)
	}
	return &Client{
		http:      &http.Client{Timeout: requestTimeout},
		addresses: func(context.Context) ([]string, error) { return []string{strings.TrimSuffix(address, "/")}, nil },
	}, nil
}

// Forward reads by port-forward from the aggregator in a namespace, or in whichever has one if it is empty.
// Nothing is contacted before the first read.
func Forward(config *rest.Config, namespace string) (*Client, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	f := forwarder{config: config, core: core, namespace: namespace}
	transport := &http.Transport{DialContext: f.dial, IdleConnTimeout: time.Minute}
	return &Client{http: &http.Client{Transport: transport, Timeout: requestTimeout}, addresses: f.addresses}, nil
}

// Status reads the health of the whole path.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return read[api.Status](ctx, c, api.StatusPath)
}

// Usage reads the sum of each workload in a namespace, or in all if that is empty.
func (c *Client) Usage(ctx context.Context, namespace string) (api.Usage, error) {
	return read[api.Usage](ctx, c, api.UsagePath+"?"+url.Values{"namespace": {namespace}}.Encode())
}

// Kills reads the workloads that were killed.
func (c *Client) Kills(ctx context.Context, query api.KillQuery) (api.Kills, error) {
	return read[api.Kills](ctx, c, query.URL())
}

// History reads one workload's history, or fails with ErrNoHistory.
func (c *Client) History(ctx context.Context, ref workload.Ref) (api.History, error) {
	return read[api.History](ctx, c, api.HistoryURL(ref))
}

func read[T any](ctx context.Context, c *Client, path string) (T, error) {
	answered := func(err error) bool { return err == nil || errors.Is(err, ErrNoHistory) }
	if address := c.active.Load(); address != nil {
		if value, err := get[T](ctx, c.http, *address, path); answered(err) {
			return value, err
		}
	}
	var none T
	addresses, err := c.addresses(ctx)
	if err != nil {
		return none, err
	}
	var failures []error
	for _, address := range addresses {
		value, err := get[T](ctx, c.http, address, path)
		if answered(err) {
			c.active.Store(&address)
			return value, err
		}
		failures = append(failures, fmt.Errorf("read from the aggregator at %s: %w", strings.TrimPrefix(address, "http://"), err))
	}
	return none, errors.Join(failures...)
}

func get[T any](ctx context.Context, client *http.Client, address, path string) (value T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+path, nil)
	if err != nil {
		return value, err
	}
	response, err := client.Do(request)
	if err != nil {
		return value, errors.Unwrap(err) // without the URL, which the caller names
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusOK:
		err = json.NewDecoder(response.Body).Decode(&value)
		return value, err
	case response.StatusCode == http.StatusNotFound && strings.HasPrefix(path, api.HistoryPath):
		return value, ErrNoHistory
	}
	message, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	return value, fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(message)))
}
