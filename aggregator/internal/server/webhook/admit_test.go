package webhook

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnOwnerIsWaitedForHalfAsLongAsTheAPIServerWaits(t *testing.T) {
	for target, want := range map[string]time.Duration{"/?timeout=2s": time.Second, "/?timeout=30s": 15 * time.Second, "/": time.Second} {
		assert.Equal(t, want, patience(httptest.NewRequestWithContext(t.Context(), http.MethodPost, target, nil)), target)
	}
}
