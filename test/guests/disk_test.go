//go:build guests

package guests

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/snug-dev/snug/test/tools"
)

// bootScript is the guest's first process. All that differs between guests is in run.sh, on the second disk.
const bootScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir -p /dev/shm && mount -t tmpfs tmpfs /dev/shm
modprobe -a virtio_pci virtio_blk virtio_net
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0 # and no route beyond the host
mount /dev/vda /mnt
cp -r /mnt/setup/* /run
umount /mnt
sh /run/run.sh
poweroff -f
`

// rootDisk returns a folder with root.img, which holds busybox and kernel modules, and the kernels in boot/.
func rootDisk(arch string) (string, error) {
	packages := fmt.Sprintf("busybox-static,linux-image-cloud-%[1]s,linux-image-6.12-cloud-%[1]s", arch)
	return cached(arch, packages+bootScript, func(dir string) error {
		unpacked, root := filepath.Join(dir, "unpacked"), filepath.Join(dir, "root")
		// Nothing of the packages is run, so any architecture can be unpacked on any other.
		if err := tools.Run("mmdebstrap", "--variant=extract", "--architectures="+arch, "--include="+packages, "bookworm", unpacked); err != nil {
			return err
		}
		var err error
		for name := range strings.FieldsSeq("bin dev lib mnt proc run sys var/tmp") {
			err = errors.Join(err, os.MkdirAll(filepath.Join(root, name), 0o755))
		}
		err = errors.Join(err,
			os.Rename(filepath.Join(unpacked, "boot"), filepath.Join(dir, "boot")),
			os.Rename(filepath.Join(unpacked, "bin/busybox"), filepath.Join(root, "bin/busybox")),
			os.Rename(filepath.Join(unpacked, "lib/modules"), filepath.Join(root, "lib/modules")),
			os.WriteFile(filepath.Join(root, "init"), []byte(bootScript), 0o755))
		kernels, listErr := os.ReadDir(filepath.Join(root, "lib/modules"))
		for _, kernel := range kernels {
			err = errors.Join(err, tools.Run("depmod", "-b", root, kernel.Name()))
		}
		return errors.Join(err, listErr, makeDisk(filepath.Join(dir, "root.img"), root), os.RemoveAll(unpacked), os.RemoveAll(root))
	})
}

// selinuxPolicy returns the file of Debian 13's policy, the first to confine containers. The tests themselves run in
// the kernel's own domain, which is made permissive. Two rules make up for there being no runtime: a container may
// use the files that the tests hand it, and pass through the root disk, which has no labels.
func selinuxPolicy() (string, error) {
	// The guests' kernels read no later version.
	const build = `echo policy-version = 33 >>/etc/selinux/semanage.conf &&
		echo '(typepermissive kernel_t) (allow container_t kernel_t (fd (use))) (allow container_t unlabeled_t (dir (search)))' >tests.cil &&
		semodule --noreload --store default --install tests.cil`
	dir, err := cached("selinux", build, func(dir string) error {
		root := filepath.Join(dir, "root")
		if err := tools.Run("mmdebstrap", "--variant=essential", "--include=selinux-policy-default", "trixie", root); err != nil {
			return err
		}
		return errors.Join(tools.Run("chroot", root, "sh", "-c", build),
			os.Rename(filepath.Join(root, "etc/selinux/default/policy/policy.33"), filepath.Join(dir, "policy")), os.RemoveAll(root))
	})
	return filepath.Join(dir, "policy"), err
}

func cached(name, recipe string, fill func(dir string) error) (string, error) {
	sum := sha256.Sum256([]byte(recipe))
	return tools.Cached(fmt.Sprintf("guest-%s-%x", name, sum[:4]), func(dir string) error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return fill(dir)
	})
}

// makeDisk writes a sparse image of a folder.
func makeDisk(image, dir string) error {
	return tools.Run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", dir, image, "3G")
}
