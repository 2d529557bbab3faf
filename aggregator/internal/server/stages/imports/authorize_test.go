package imports

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/api"
	"github.com/snug-dev/snug/test/cluster"
)

func TestASecretExpiresByTheTimeOfItsLastChange(t *testing.T) {
	s := server{Config: Config{Namespace: "default", ConfigMaps: cluster.New(t).Client.CoreV1().ConfigMaps("default")}}
	write := func(secret string) time.Time {
		wanted := applycorev1.ConfigMap(api.ImportConfigMap, "default").WithData(map[string]string{api.ImportHashKey: api.ImportHash(secret)})
		m, err := s.ConfigMaps.Apply(t.Context(), wanted, metav1.ApplyOptions{FieldManager: "snug"})
		require.NoError(t, err)
		return lastChange(m)
	}
	authorize := func(secret string, now time.Time) error {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPut, api.ImportPath, nil)
		r.Header.Set("Authorization", "Bearer "+secret)
		return s.authorize(r, now)
	}

	expiry := write("first").Add(api.ImportSecretLifetime + time.Millisecond)
	require.NoError(t, authorize("first", time.Now()))
	require.ErrorContains(t, authorize("first", expiry), "has expired")
	var secret string
	require.Eventually(t, func() bool { // the API server counts whole seconds
		secret = time.Now().String()
		write(secret)
		return authorize(secret, expiry) == nil
	}, cluster.Patience, 200*time.Millisecond)
	require.ErrorContains(t, authorize("first", time.Now()), "another secret")
}
