package tools

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// fromEnvtest takes a program from controller-runtime's bundle, which unlike a Kubernetes release has servers for macOS.
func fromEnvtest(dir, name string) error {
	minor := Kubernetes[:strings.LastIndex(Kubernetes, ".")]
	bundle, err := Output(exec.Command("go", "run", "sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22",
		"use", minor+".x", "--bin-dir", filepath.Join(Dir(), "envtest"), "--print", "path"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(strings.TrimSpace(bundle), name), filepath.Join(dir, name))
}

func fromModule(module string) func(dir, name string) error {
	return func(dir, _ string) error {
		install := exec.Command("go", "install", module)
		install.Env = append(os.Environ(), "GOBIN="+dir)
		_, err := Output(install)
		return err
	}
}

func notFetched(_, name string) error { return fmt.Errorf("only micromamba can install %s", name) }

// debianHas says that apt's lists have a package.
func debianHas(pkg string) bool { return Run("apt-cache", "show", pkg) == nil }

// fromDebian unpacks a program without installing its package, which would start a server.
func fromDebian(pkg, dir, name string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	unpack := exec.Command("sh", "-ec", `apt-get download "$1"; dpkg-deb -x ./*.deb root; mv root/usr/*bin/"$2" .; rm -r root ./*.deb`, "-", pkg, name)
	unpack.Dir = dir
	_, err := Output(unpack)
	return err
}

func fromRelease(dir, name string) error {
	url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", Kubernetes, runtime.GOOS, runtime.GOARCH, name)
	return download(url, filepath.Join(dir, name))
}

// download saves a program after checking it against the checksum published beside it.
func download(url, path string) error {
	program, err := get(url)
	if err != nil {
		return err
	}
	want, err := get(url + ".sha256")
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(program)); !strings.HasPrefix(string(want), got) {
		return fmt.Errorf("%s has checksum %s, not %s", url, got, want)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o755)
}

func get(url string) ([]byte, error) {
	response, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
