package imports

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
)

// authorize reads the ConfigMap for each request, so that deleting it ends an import at once.
func (s *server) authorize(r *http.Request, now time.Time) error {
	name := s.Namespace + "/" + api.ImportConfigMap
	secret, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !found {
		return refuse(http.StatusUnauthorized, "importing needs a secret whose hash is in the ConfigMap %s: use `snug import`", name)
	}
	m, err := s.ConfigMaps.Get(r.Context(), api.ImportConfigMap, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return refuse(http.StatusForbidden, "the ConfigMap %s is missing: it was deleted, or written in another cluster", name)
	case err != nil:
		return fmt.Errorf("check the right to import: %w", err)
	case subtle.ConstantTimeCompare([]byte(m.Data[api.ImportHashKey]), []byte(api.ImportHash(secret))) != 1:
		return refuse(http.StatusForbidden, "the ConfigMap %s has the hash of another secret: is another import running?", name)
	case now.Sub(lastChange(m)) > api.ImportSecretLifetime:
		return refuse(http.StatusForbidden, "the secret has expired: the ConfigMap %s is over %s old", name, api.ImportSecretLifetime)
	}
	return nil
}

// lastChange is by the API server's clock, since that of a user's machine may be far off.
func lastChange(m *corev1.ConfigMap) time.Time {
	last := m.CreationTimestamp.Time
	for _, entry := range m.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
