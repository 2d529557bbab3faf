package image

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sample returns an image whose programs hold the name of their architecture.
func sample(t *testing.T, arch string) v1.Image {
	dir := t.TempDir()
	for _, program := range []string{"snug", "snug-agent", "snug-aggregator"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte(arch), 0o600))
	}
	image, err := Snug(dir, arch, "1.2.3")
	require.NoError(t, err)
	return image
}

func requirePrograms(t *testing.T, image v1.Image, arch string) {
	require.NoError(t, validate.Image(image))
	contents := mutate.Extract(image)
	defer contents.Close()
	programs := map[string]string{}
	for files := tar.NewReader(contents); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		assert.EqualValues(t, 0o755, header.Mode, header.Name)
		if content, _ := io.ReadAll(files); header.Typeflag == tar.TypeReg {
			programs[header.Name] = string(content)
		}
	}
	require.Equal(t, map[string]string{"bin/snug": arch, "bin/snug-agent": arch, "bin/snug-aggregator": arch}, programs)
}

func TestEachArchitecturePullsItsOwnPrograms(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/snug:1.2.3")
	require.NoError(t, err)
	require.NoError(t, Push(t.Context(), tag.String(), sample(t, "amd64"), sample(t, "arm64")))

	for _, arch := range []string{"amd64", "arm64"} {
		pulled, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		require.NoError(t, err)
		requirePrograms(t, pulled, arch)
	}
}

func TestTheArchiveIsTheSameEachTime(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "image.tar"), filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, errors.Join(Save(first, "snug:1.2.3", sample(t, "amd64")), Save(second, "snug:1.2.3", sample(t, "amd64"))))
	a, errA := os.ReadFile(first)
	b, errB := os.ReadFile(second)
	require.NoError(t, errors.Join(errA, errB))
	assert.Equal(t, a, b)

	loaded, err := tarball.ImageFromPath(first, nil)
	require.NoError(t, err)
	requirePrograms(t, loaded, "amd64")
}
