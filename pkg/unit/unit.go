// Package unit names the two quantities that snug measures.
package unit

import (
	"fmt"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Millicores is an amount of CPU in thousandths of a core. As text it is a Kubernetes quantity.
type Millicores int64

// Bytes is an amount of memory. As text it is a Kubernetes quantity.
type Bytes int64

// Common amounts.
const (
	Core Millicores = 1000

	Ki Bytes = 1 << 10
	Mi Bytes = 1 << 20
	Gi Bytes = 1 << 30
)

// largest keeps text from overflowing an int64, even as millicores.
const largest = 1 << 53

// Resources is an amount of each. Zero means not set.
type Resources struct {
	CPU    Millicores `json:"cpu,omitempty"`
	Memory Bytes      `json:"memory,omitempty"`
}

func (m Millicores) String() string {
	if m%Core == 0 {
		return strconv.FormatInt(int64(m/Core), 10)
	}
	return strconv.FormatInt(int64(m), 10) + "m"
}

func (b Bytes) String() string { return b.Quantity().String() }

// Quantity returns m as the API server takes it.
func (m Millicores) Quantity() *resource.Quantity {
	return resource.NewMilliQuantity(int64(m), resource.DecimalSI)
}

// Quantity returns b as the API server takes it. An amount such as 2G stays as people type it.
func (b Bytes) Quantity() *resource.Quantity {
	if b%1e6 == 0 && b%Mi != 0 {
		return resource.NewQuantity(int64(b), resource.DecimalSI)
	}
	return resource.NewQuantity(int64(b), resource.BinarySI)
}

// CeilMi rounds b up to a whole Mi.
func (b Bytes) CeilMi() Bytes { return (b + Mi - 1) / Mi * Mi }

// MarshalText implements encoding.TextMarshaler.
func (m Millicores) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads a quantity that is not negative, rounding up.
func (m *Millicores) UnmarshalText(text []byte) error {
	q, err := parse(text)
	*m = Millicores(q.MilliValue())
	return err
}

// UnmarshalText reads a quantity that is not negative, rounding up.
func (b *Bytes) UnmarshalText(text []byte) error {
	q, err := parse(text)
	*b = Bytes(q.Value())
	return err
}

func parse(text []byte) (resource.Quantity, error) {
	// ParseQuantity would work out 1e999999999 digit by digit.
	if longExponent.Match(text) {
		return resource.Quantity{}, fmt.Errorf("quantity %q is out of range", text)
	}
	q, err := resource.ParseQuantity(string(text))
	if err != nil {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 250m or 512Mi", text)
	}
	if q.Sign() < 0 || q.CmpInt64(largest) > 0 {
		return resource.Quantity{}, fmt.Errorf("quantity %q is out of range", text)
	}
	return q, nil
}

var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
