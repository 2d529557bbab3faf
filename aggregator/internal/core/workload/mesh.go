package workload

import (
	"encoding"
	"fmt"
)

// A Mesh injects a proxy, which annotations on the pod template size.
type Mesh struct {
	// keys are for the CPU request and limit, and the memory request and limit.
	keys [4]string
}

var meshes = map[string]*Mesh{
	"istio-proxy": {[4]string{
		"sidecar.istio.io/proxyCPU", "sidecar.istio.io/proxyCPULimit", "sidecar.istio.io/proxyMemory", "sidecar.istio.io/proxyMemoryLimit",
	}},
	"linkerd-proxy": {[4]string{
		"config.linkerd.io/proxy-cpu-request", "config.linkerd.io/proxy-cpu-limit", "config.linkerd.io/proxy-memory-request", "config.linkerd.io/proxy-memory-limit",
	}},
}

// MeshOf returns the mesh that injects a container of this name, or nil.
func MeshOf(container string) *Mesh { return meshes[container] }

// Read lays what the annotations say over a size. Complete says that they give both requests.
func (m *Mesh) Read(annotations map[string]string, size Requirements) (_ Requirements, complete bool) {
	var read Requirements
	for i, field := range []encoding.TextUnmarshaler{&read.Requests.CPU, &read.Limits.CPU, &read.Requests.Memory, &read.Limits.Memory} {
		_ = field.UnmarshalText([]byte(annotations[m.keys[i]])) // one that is missing or wrong reads as zero
	}
	return Requirements{Requests: Or(read.Requests, size.Requests), Limits: Or(read.Limits, size.Limits)}, read.Requests.CPU > 0 && read.Requests.Memory > 0
}

// Annotations give a size. They go together, since with any one of them Istio drops its defaults for the others.
func (m *Mesh) Annotations(size Requirements) map[string]string {
	annotations := map[string]string{}
	for i, amount := range []fmt.Stringer{size.Requests.CPU, size.Limits.CPU, size.Requests.Memory, size.Limits.Memory} {
		if text := amount.String(); text != "0" {
			annotations[m.keys[i]] = text
		}
	}
	return annotations
}

// meshAnnotations picks those that size a proxy. It is nil for most templates.
func meshAnnotations(all map[string]string) (picked map[string]string) {
	for _, mesh := range meshes {
		for _, key := range mesh.keys {
			if value, found := all[key]; found {
				if picked == nil {
					picked = map[string]string{}
				}
				picked[key] = value
			}
		}
	}
	return picked
}
