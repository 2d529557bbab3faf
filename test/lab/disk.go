//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/snug-dev/snug/test/tools"
)

// hostPackages maps the programs that the lab runs to their Debian packages.
var hostPackages = map[string]string{
	"qemu-system-x86_64": "qemu-system-x86",
	"mmdebstrap":         "mmdebstrap",
	"mke2fs":             "e2fsprogs",
	"ip":                 "iproute2",
	"nsenter":            "util-linux",
}

func installHostPackages() error {
	var missing []string
	for program, name := range hostPackages {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	fmt.Fprintln(os.Stderr, "installing", missing)
	if err := tools.Run("apt-get", "update"); err != nil {
		return fmt.Errorf("install %v: %w", missing, err)
	}
	return tools.Run("apt-get", append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...)
}

const guestPackages = "systemd-sysv,dbus,udev,kmod,iproute2,iptables,conntrack,procps,containerd,runc," +
	"containernetworking-plugins,linux-image-cloud-amd64,linux-image-6.12-cloud-amd64"

// The root disk knows no cluster, so it is built once. At boot a node unpacks its settings from a second disk.
const joinUnit = `[Unit]
Before=containerd.service
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/sbin/modprobe -a virtio_pci virtio_blk
ExecStart=/bin/tar -xf /dev/vda -C /
ExecStart=/bin/sh -e /etc/lab/join.sh
StandardOutput=journal+console
[Install]
WantedBy=multi-user.target
`

// rootDisk returns a folder with root.img, a Debian system with containerd and the kubelet, and its kernels in boot/.
func rootDisk() (string, error) {
	recipe := sha256.Sum256([]byte(guestPackages + joinUnit + tools.Kubernetes))
	return tools.Cached(fmt.Sprintf("lab-%x", recipe[:4]), func(dir string) error {
		root := filepath.Join(dir, "root")
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		bootstrap := exec.Command("mmdebstrap", "--variant=essential", "--include="+guestPackages, "bookworm", root)
		bootstrap.Env = append(os.Environ(), "INITRD=No") // these kernels mount ext4 on NVMe unaided
		if _, err := tools.Output(bootstrap); err != nil {
			return err
		}
		for _, name := range []string{"kubelet", "kube-proxy"} {
			path, err := tools.Path(name)
			if err != nil {
				return err
			}
			if err := tools.Run("cp", path, filepath.Join(root, "usr/bin")); err != nil {
				return err
			}
		}
		err := errors.Join(
			os.WriteFile(filepath.Join(root, "etc/systemd/system/join.service"), []byte(joinUnit), 0o644),
			tools.Run("chroot", root, "systemctl", "enable", "join.service"),
			os.Rename(filepath.Join(root, "boot"), filepath.Join(dir, "boot")),
		)
		if err != nil {
			return err
		}
		if err := tools.Run("mke2fs", "-q", "-t", "ext4", "-d", root, filepath.Join(dir, "root.img"), "24G"); err != nil {
			return err
		}
		return os.RemoveAll(root)
	})
}

//go:embed node
var nodeFiles embed.FS

// writeSettingsDisk fills in the files under node/ and writes them as a tar archive.
func writeSettingsDisk(path string, values any) error {
	var disk bytes.Buffer
	archive := tar.NewWriter(&disk)
	err := fs.WalkDir(nodeFiles, "node", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := template.ParseFS(nodeFiles, name)
		if err != nil {
			return err
		}
		var content bytes.Buffer
		if err := file.Execute(&content, values); err != nil {
			return err
		}
		header := &tar.Header{Name: "etc/lab" + strings.TrimPrefix(name, "node"), Mode: 0o644, Size: int64(content.Len())}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = content.WriteTo(archive)
		return err
	})
	if err := errors.Join(err, archive.Close()); err != nil {
		return err
	}
	const size = 1 << 20 // tar reads whole records, and a disk is whole sectors
	return errors.Join(os.WriteFile(path, disk.Bytes(), 0o600), os.Truncate(path, size))
}
