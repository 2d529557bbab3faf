//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/snug-dev/snug/test/cluster"
)

// A node is a QEMU guest. Its exported fields fill in the files under node/.
type node struct {
	Name, Address, PodNetwork, CgroupDriver string
	kernel                                  string
	cgroupV2                                bool
}

var nodes = []node{
	{Name: "new", Address: "10.213.0.11", PodNetwork: "10.214.1.0/24", CgroupDriver: "systemd", kernel: "6.12", cgroupV2: true},
	{Name: "old", Address: "10.213.0.12", PodNetwork: "10.214.2.0/24", CgroupDriver: "cgroupfs", kernel: "6.1"},
}

func (n node) boot(c *cluster.Cluster, disk string, index int) (*cluster.Process, error) {
	kubeconfig, err := os.ReadFile(c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	settings := filepath.Join(c.Dir, n.Name+".tar")
	err = writeSettingsDisk(settings, struct {
		node
		Host, Registry, Kubeconfig string
		Volumes                    int
	}{n, hostAddress, registryAddress, string(kubeconfig), volumes})
	if err != nil {
		return nil, err
	}

	tap := "tap-" + n.Name
	if err := ip("tuntap add "+tap+" mode tap", "link set "+tap+" master lab up", "route add "+n.PodNetwork+" via "+n.Address); err != nil {
		return nil, err
	}
	kernels, _ := filepath.Glob(filepath.Join(disk, "boot", "vmlinuz-"+n.kernel+".*"))
	if len(kernels) != 1 {
		return nil, fmt.Errorf("%s has %d kernels of version %s, not one", disk, len(kernels), n.kernel)
	}
	commandLine := []string{
		"root=/dev/nvme0n1 rw rootwait panic=-1 console=ttyS0 quiet net.ifnames=0",
		"mitigations=off init_on_alloc=0 audit=0 apparmor=0 nowatchdog no_timer_check", // each is dear, or a false alarm, under emulation
		"systemd.mask=systemd-udev-trigger.service",                                    // it is slow, and the few modules that a node needs are loaded by name
		"systemd.mask=serial-getty@ttyS0.service systemd.mask=getty.target systemd.default_timeout_start_sec=600",
		fmt.Sprintf("systemd.unified_cgroup_hierarchy=%t", n.cgroupV2),
	}
	return cluster.StartProcess(exec.Command("qemu-system-x86_64",
		"-accel", *accelerator, "-cpu", "Nehalem", "-smp", fmt.Sprint(*cores), "-m", "4G",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", kernels[0], "-append", strings.Join(commandLine, " "),
		"-drive", "id=root,if=none,format=raw,snapshot=on,cache=unsafe,file="+filepath.Join(disk, "root.img"),
		"-device", "nvme,drive=root,serial=root",
		"-drive", "if=virtio,format=raw,file="+settings, // not NVMe, whose disks are named in no fixed order
		"-netdev", "tap,id=net,script=no,downscript=no,ifname="+tap,
		"-device", fmt.Sprintf("virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:01:%02x", index),
	), filepath.Join(c.Dir, n.Name+".log"))
}
