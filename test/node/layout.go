package node

import "strings"

// A Layout is where a kubelet and runtime put a pod's cgroup and, after the space, a container's.
// POD is the pod's cgroup, UID its UID, U_ID the same with underscores, and ID the container's ID.
type Layout string

const systemdPod = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice"

// The layouts that real nodes have.
const (
	Systemd     Layout = systemdPod + " POD/cri-containerd-ID.scope"
	Docker      Layout = systemdPod + " POD/docker-ID.scope"
	CRIO        Layout = systemdPod + " POD/crio-ID.scope"
	Crun        Layout = systemdPod + " POD/crio-ID.scope/container"
	Cgroupfs    Layout = "kubepods/burstable/podUID POD/ID"
	Guaranteed  Layout = "kubepods/podUID POD/ID"
	CRIOFs      Layout = "kubepods/besteffort/podUID POD/crio-ID"
	MixedDriver Layout = systemdPod + " system.slice/containerd.service/kubepods-burstable-podU_ID.slice:cri-containerd:ID"
	Kind        Layout = "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/" +
		"kubelet-kubepods-besteffort-podU_ID.slice POD/cri-containerd-ID.scope"
)

// Layouts has every layout, by name.
var Layouts = map[string]Layout{
	"systemd": Systemd, "docker": Docker, "cri-o": CRIO, "crun": Crun, "cgroupfs": Cgroupfs,
	"guaranteed": Guaranteed, "cri-o with cgroupfs": CRIOFs, "mixed drivers": MixedDriver, "kind": Kind,
}

// Paths returns a pod's cgroup and that of one of its containers.
func (l Layout) Paths(podUID, containerID string) (pod, container string) {
	fill := strings.NewReplacer("U_ID", strings.ReplaceAll(podUID, "-", "_"), "UID", podUID, "ID", containerID)
	pod, container, _ = strings.Cut(fill.Replace(string(l)), " ")
	return pod, strings.Replace(container, "POD", pod, 1)
}
