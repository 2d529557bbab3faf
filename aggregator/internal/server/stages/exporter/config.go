package exporter

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/pflag"

	"github.com/snug-dev/snug/aggregator/internal/core/group"
)

// Config is the exporter's flags.
type Config struct {
	Enabled       bool
	MaxContainers int
	// Labels are the keys of Kubernetes labels that every series of a workload carries.
	Labels []string
}

// AddFlags registers the settings and sets their defaults.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&c.Enabled, "workload-metrics", false, "export metrics for each workload and node on /metrics")
	flags.IntVar(&c.MaxContainers, "workload-metrics-max-containers", 5000,
		fmt.Sprintf("most containers of workloads to export, with up to %d series each", seriesEach))
	flags.StringSliceVar(&c.Labels, "workload-metrics-labels", nil,
		"`keys` of labels to put on those series as label_KEY: the workload's, else its namespace's")
}

// Validate names the first flag that is wrong.
func (c *Config) Validate() error {
	if c.Enabled && c.MaxContainers < 1 {
		return fmt.Errorf("--workload-metrics-max-containers %d is less than 1", c.MaxContainers)
	}
	names := c.labelNames()
	for i, key := range c.Labels {
		if err := group.CheckKey(key); err != nil {
			return fmt.Errorf("--workload-metrics-labels: %w", err)
		}
		if first := slices.Index(names, names[i]); first < i {
			return fmt.Errorf("--workload-metrics-labels: %s and %s would both be %s", c.Labels[first], key, names[i])
		}
	}
	return nil
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// labelNames follow kube-state-metrics, which users' alert routes know.
func (c *Config) labelNames() (names []string) {
	for _, key := range c.Labels {
		names = append(names, "label_"+notInNames.ReplaceAllString(key, "_"))
	}
	return names
}
