package apiclient

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

// Refusal says why one workload's history is not taken. That of others may be.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ImportStatus says how much is imported in a namespace, or in all if that is "".
func (c *Client) ImportStatus(ctx context.Context, namespace string) (api.ImportStatus, error) {
	return read[api.ImportStatus](ctx, c, importURL(namespace))
}

func importURL(namespace string) string {
	return api.ImportPath + "?" + url.Values{"namespace": {namespace}}.Encode()
}

// Importer changes imported history, and proves the right to as package api describes. It is safe for concurrent use.
type Importer struct {
	client     *Client
	configMaps corev1client.ConfigMapInterface
	namespace  string

	// mu is held for a whole request, so that no secret is replaced while it is on its way.
	mu      sync.Mutex
	secret  string
	written time.Time
	version string // of the ConfigMap
}

// Importer fails unless the user may import. Close it afterwards.
func (c *Client) Importer(ctx context.Context, core corev1client.ConfigMapsGetter) (*Importer, error) {
	status, err := c.ImportStatus(ctx, "")
	if err != nil {
		return nil, err
	}
	i := &Importer{client: c, configMaps: core.ConfigMaps(status.Namespace), namespace: status.Namespace}
	return i, i.renew(ctx)
}

// renew creates by server-side apply, which RBAC can hold to one name.
func (i *Importer) renew(ctx context.Context) error {
	secret := rand.Text()
	wanted := applycorev1.ConfigMap(api.ImportConfigMap, i.namespace).WithData(map[string]string{api.ImportHashKey: api.ImportHash(secret)})
	m, err := i.configMaps.Apply(ctx, wanted, metav1.ApplyOptions{FieldManager: "snug", Force: true})
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("importing needs the Role snug-importer in the namespace %s, or its rights: %w", i.namespace, err)
	}
	if err != nil {
		return fmt.Errorf("write the ConfigMap %s/%s: %w", i.namespace, api.ImportConfigMap, err)
	}
	i.secret, i.written, i.version = secret, time.Now().Round(0), m.ResourceVersion // the wall clock goes on while a laptop sleeps
	return nil
}

// Close withdraws the secret, unless another import has put its own there. If that fails, the secret still expires.
func (i *Importer) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = i.configMaps.Delete(ctx, api.ImportConfigMap, *metav1.NewRVDeletionPrecondition(i.version))
}

// Put returns once the history is stored.
func (i *Importer) Put(ctx context.Context, in *api.Import) (result api.ImportResult, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return result, err
	}
	if len(body) > int(api.MaxImportSize) {
		return result, Refusal(fmt.Sprintf("the history takes over %v: shorten --since", api.MaxImportSize))
	}
	err = i.send(ctx, http.MethodPut, api.ImportPath, body, &result)
	return result, err
}

// Remove removes all that was imported in a namespace, or in all if that is "".
func (i *Importer) Remove(ctx context.Context, namespace string) error {
	for {
		var left api.ImportStatus
		if err := i.send(ctx, http.MethodDelete, importURL(namespace), nil, &left); err != nil || left.Workloads == 0 {
			return err
		}
	}
}

func (i *Importer) send(ctx context.Context, method, path string, body []byte, answer any) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Since(i.written) > api.ImportSecretLifetime/2 {
		if err := i.renew(ctx); err != nil {
			return err
		}
	}
	again, err := i.sendOnce(ctx, method, path, body, answer)
	// A repeat changes nothing. The read finds the aggregator that is active now.
	if again && ctx.Err() == nil {
		if _, err = i.client.Status(ctx); err == nil {
			_, err = i.sendOnce(ctx, method, path, body, answer)
		}
	}
	return err
}

func (i *Importer) sendOnce(ctx context.Context, method, path string, body []byte, answer any) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, method, *i.client.active.Load()+path, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "Bearer "+i.secret)
	response, err := i.client.http.Do(request)
	if err != nil {
		return true, fmt.Errorf("write to the aggregator: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return false, json.NewDecoder(response.Body).Decode(answer)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	message := strings.TrimSpace(string(text))
	if response.StatusCode == http.StatusConflict {
		return false, Refusal(message)
	}
	return response.StatusCode == http.StatusServiceUnavailable, fmt.Errorf("the aggregator answered %s: %s", response.Status, message)
}
