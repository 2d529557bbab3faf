package workload

import (
	"github.com/snug-dev/snug/pkg/unit"
)

// Heap is how a container sizes its runtime's heap, or a cache, apart from the kernel.
type Heap struct {
	// Setting names what sizes it, such as -Xmx or GOMEMLIMIT, or the sign that something does. It is empty if nothing does.
	Setting string
	// Size is the most that it takes, where that is fixed and known.
	Size unit.Bytes
	// FromRequest says that the memory request itself is handed to the runtime, and FromLimit that the heap grows with the limit.
	FromRequest, FromLimit bool
}

// Beside its heap, a runtime needs this share more, and this much for its code and threads.
const heapOverhead, runtimeMemory = 1.25, 256 * unit.Mi

// Least is how far the memory request and limit may fall. A heap that runs out is no kernel kill, so snug would not see it.
func (h Heap) Least(now Requirements) (request, limit unit.Bytes) {
	if h.FromRequest {
		request = now.Requests.Memory
	}
	switch {
	case h.Size > 0:
		limit = min(now.Limits.Memory, (unit.Bytes(heapOverhead*float64(h.Size)) + runtimeMemory).CeilMi())
	case h.Setting != "":
		limit = now.Limits.Memory
	}
	return request, limit
}

// Overridden applies the policy key heap-size, as advice carries it.
func (h Heap) Overridden(heapSize string) Heap {
	var size unit.Bytes
	switch {
	case heapSize == "none":
		return Heap{}
	case heapSize != "" && size.UnmarshalText([]byte(heapSize)) == nil:
		return Heap{Setting: "the policy heap-size", Size: size}
	}
	return h
}
