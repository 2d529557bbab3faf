package tools

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCacheIsFilledOnceAndNeverByHalf(t *testing.T) {
	t.Setenv("SNUG_CACHE", t.TempDir())
	_, err := Cached("tool", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o755), errors.New("interrupted"))
	})
	require.ErrorContains(t, err, "interrupted")

	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := Cached("tool", func(dir string) error {
				fills.Add(1)
				return os.MkdirAll(filepath.Join(dir, "whole"), 0o755)
			})
			assert.NoError(t, err)
			assert.DirExists(t, filepath.Join(dir, "whole"))
			assert.NoDirExists(t, filepath.Join(dir, "half"))
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, fills.Load())
}

func TestProgramsAtHandAreUsedWithoutMicromamba(t *testing.T) {
	assets, path := t.TempDir(), t.TempDir()
	t.Setenv("SNUG_CACHE", t.TempDir())
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	t.Setenv("PATH", path)
	for _, dir := range []string{path, assets} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "etcd"), nil, 0o755))
		assert.Equal(t, filepath.Join(dir, "etcd"), Need(t, "etcd"))
	}
}

func TestADownloadMustMatchItsChecksum(t *testing.T) {
	files := map[string]string{
		"/good": "program", "/good.sha256": fmt.Sprintf("%x\n", sha256.Sum256([]byte("program"))),
		"/cut": "prog", "/cut.sha256": fmt.Sprintf("%x\n", sha256.Sum256([]byte("program"))),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, files[r.URL.Path]) }))
	defer server.Close()

	path := filepath.Join(t.TempDir(), "bin", "program")
	require.ErrorContains(t, download(server.URL+"/cut", path), "has checksum")
	assert.NoFileExists(t, path)
	require.NoError(t, download(server.URL+"/good", path))
	assert.FileExists(t, path)
}
