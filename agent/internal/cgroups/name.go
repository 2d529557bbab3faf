// Package cgroups finds the cgroups of a node's containers and reads them.
package cgroups

import (
	"regexp"
	"strings"
)

// crunChild is the cgroup in which crun runs a container, inside the one that bears its ID.
const crunChild = "container"

var (
	// A static pod has a hash of 32 digits in place of a UID.
	podName = regexp.MustCompile(`(?:^|-)pod([0-9a-f_-]{32,36})(?:\.slice)?$`)
	// The prefixes are listed so that crio-conmon-ID, which holds the runtime's monitor, is left out.
	containerName = regexp.MustCompile(`^(?:cri-containerd-|docker-|crio-)?([0-9a-f]{64})(?:\.scope)?$`)
	// With mismatched cgroup drivers, one name holds both and the container is outside its pod's cgroup.
	joinedName = regexp.MustCompile(`^(.+\.slice):[a-z-]+:([0-9a-f]{64})$`)
)

// Identity is what the names of a container's cgroup say about it.
type Identity struct {
	ContainerID string
	PodUID      string
	// InPod is whether the parent cgroup is the pod's.
	InPod bool
}

// Identify reports whether a cgroup with this name and parent is a Kubernetes container's.
func Identify(parent, name string) (Identity, bool) {
	if match := joinedName.FindStringSubmatch(name); match != nil {
		uid, ok := podUID(match[1])
		return Identity{ContainerID: match[2], PodUID: uid}, ok
	}
	match := containerName.FindStringSubmatch(name)
	if match == nil {
		return Identity{}, false
	}
	uid, ok := podUID(parent)
	return Identity{ContainerID: match[1], PodUID: uid, InPod: true}, ok
}

// IsRuntimeChild reports whether a cgroup directly inside a container's stands for the whole container.
func IsRuntimeChild(name string) bool { return name == crunChild }

func podUID(name string) (string, bool) {
	match := podName.FindStringSubmatch(name)
	if match == nil {
		return "", false
	}
	// systemd keeps dashes for nesting.
	return strings.ReplaceAll(match[1], "_", "-"), true
}
