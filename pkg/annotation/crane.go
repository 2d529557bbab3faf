package annotation

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	goyaml "go.yaml.in/yaml/v3"

	"github.com/snug-dev/snug/pkg/unit"
)

// CraneKey is the annotation that tools built for Crane and TKE read.
const CraneKey = "analysis.crane.io/resource-recommendation"

// Crane is advice in Crane's format: requests only, for ordinary containers only.
type Crane struct {
	Containers []CraneContainer `json:"containers"`
}

// CraneContainer is one container's recommended requests.
type CraneContainer struct {
	Name   string         `json:"containerName"`
	Target unit.Resources `json:"target"`
}

// Encode returns the annotation's value.
func (c Crane) Encode() (string, error) {
	// By way of JSON and its tags, this would be most of what publishing allocates.
	type target struct {
		CPU    unit.Millicores `yaml:"cpu,omitempty"`
		Memory unit.Bytes      `yaml:"memory,omitempty"`
	}
	type container struct {
		Name   string `yaml:"containerName"`
		Target target
	}
	var written struct{ Containers []container }
	for _, c := range c.Containers {
		written.Containers = append(written.Containers, container{c.Name, target(c.Target)})
	}
	var text strings.Builder
	encoder := goyaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(written), encoder.Close()); err != nil {
		return "", fmt.Errorf("encode %s: %w", CraneKey, err)
	}
	return text.String(), nil
}

// ParseCrane reads the value of the annotation CraneKey, whoever wrote it.
func ParseCrane(value string) (Crane, error) {
	crane, err := parseCrane(value)
	if err != nil {
		return Crane{}, fmt.Errorf("read %s: %w", CraneKey, err)
	}
	return crane, nil
}

func parseCrane(value string) (Crane, error) {
	// Into a string, YAML reads a bare number as it was written.
	var written struct {
		Containers []struct {
			Name   string `yaml:"containerName"`
			Target struct{ CPU, Memory string }
		}
	}
	if err := goyaml.Unmarshal([]byte(value), &written); err != nil {
		return Crane{}, err
	}
	if len(written.Containers) == 0 {
		return Crane{}, errors.New("it lists no containers")
	}
	var crane Crane
	for _, w := range written.Containers {
		if w.Name == "" {
			return Crane{}, errors.New("a container has no containerName")
		}
		c := CraneContainer{Name: w.Name}
		err := errors.Join(
			c.Target.CPU.UnmarshalText([]byte(cmp.Or(w.Target.CPU, "0"))),
			c.Target.Memory.UnmarshalText([]byte(cmp.Or(w.Target.Memory, "0"))))
		if err != nil {
			return Crane{}, fmt.Errorf("container %q: %w", w.Name, err)
		}
		crane.Containers = append(crane.Containers, c)
	}
	return crane, nil
}
