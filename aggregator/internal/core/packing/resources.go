package packing

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/unit"
)

// The first places in a vector.
const (
	cpu = iota // millicores
	memory
	podCount
	firstOther
)

// Volumes of one CSI driver count as a resource with this prefix, which no real one can have.
const attachmentsPrefix = "room for another volume of "

// A vector holds an amount of each resource, by its place in the resourceIndex. Missing places are zero.
type vector []int64

func (v vector) at(resource int) int64 {
	if resource < len(v) {
		return v[resource]
	}
	return 0
}

func (v vector) plus(resource int, amount int64) vector {
	if missing := resource + 1 - len(v); missing > 0 {
		v = append(v, make(vector, missing)...)
	}
	v[resource] += amount
	return v
}

// add adds times × other to v, which must be at least as long.
func (v vector) add(other vector, times int64) {
	for resource, amount := range other {
		v[resource] += times * amount
	}
}

// resourceIndex numbers resources in the order that they are met.
type resourceIndex []corev1.ResourceName

func newResourceIndex() resourceIndex {
	return resourceIndex{cpu: corev1.ResourceCPU, memory: corev1.ResourceMemory, podCount: corev1.ResourcePods}
}

func (r *resourceIndex) place(name corev1.ResourceName) int {
	if i := slices.Index(*r, name); i >= 0 {
		return i
	}
	*r = append(*r, name)
	return len(*r) - 1
}

func (r *resourceIndex) attachments(driver string) int {
	return r.place(corev1.ResourceName(attachmentsPrefix + driver))
}

func (r *resourceIndex) isAttachments(resource int) bool {
	return strings.HasPrefix(string((*r)[resource]), attachmentsPrefix)
}

func (r *resourceIndex) vector(list corev1.ResourceList) vector {
	v := make(vector, firstOther)
	v[cpu] = list.Cpu().MilliValue()
	for name, quantity := range list {
		if name != corev1.ResourceCPU && !quantity.IsZero() {
			v = v.plus(r.place(name), quantity.Value())
		}
	}
	return v
}

// Amounts is some of each resource.
type Amounts struct {
	CPU    unit.Millicores
	Memory unit.Bytes
	Pods   int64
	// Other holds the remaining resources, such as nvidia.com/gpu, in their own units.
	Other map[corev1.ResourceName]int64
}

// Extended returns the names in Other of extended resources, such as GPUs, in order. Only those have a domain.
func (a Amounts) Extended() []corev1.ResourceName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Other)), func(name corev1.ResourceName) bool {
		return !strings.Contains(string(name), "/")
	})
}

// MarshalJSON writes plain numbers, which scripts and charts can add up.
func (a Amounts) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		CPU    int64                         `json:"cpuMillicores"`
		Memory int64                         `json:"memoryBytes"`
		Pods   int64                         `json:"pods,omitempty"`
		Other  map[corev1.ResourceName]int64 `json:"other,omitempty"`
	}{int64(a.CPU), int64(a.Memory), a.Pods, a.Other})
}

func (r *resourceIndex) amounts(v vector) Amounts {
	a := Amounts{CPU: unit.Millicores(v[cpu]), Memory: unit.Bytes(v[memory]), Pods: v[podCount]}
	for resource := firstOther; resource < len(v); resource++ {
		if v[resource] == 0 || r.isAttachments(resource) {
			continue
		}
		if a.Other == nil {
			a.Other = map[corev1.ResourceName]int64{}
		}
		a.Other[(*r)[resource]] = v[resource]
	}
	return a
}
