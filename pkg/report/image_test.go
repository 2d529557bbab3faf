package report_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/pkg/report"
)

func TestOnlyAnImagesRepositoryNamesItsProgram(t *testing.T) {
	for _, same := range []string{"nginx:1.27", "docker.io/library/nginx", "localhost:5000/nginx:1@sha256:00", "mirror.example/library/nginx@sha256:00"} {
		assert.Equal(t, report.RepositoryHash("nginx"), report.RepositoryHash(same), same)
	}
	for _, other := range []string{"httpd", "bitnami/nginx", "registry.example:5000/shop/nginx:1"} {
		assert.NotEqual(t, report.RepositoryHash("nginx"), report.RepositoryHash(other), other)
	}
}
