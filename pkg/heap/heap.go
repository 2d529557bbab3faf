// Package heap reads from a pod's spec how a container sizes its runtime's heap. The agent reads running pods with it,
// and the aggregator templates. Which runtime a container has is not guessed here: the agent sees that.
package heap

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// Settings is what a spec says of a heap, or of a cache that a program sizes apart from the kernel.
type Settings struct {
	// Name is what sizes it, such as -Xmx or GOMEMLIMIT. It is empty if nothing does, and never has the user's own text.
	Name string
	// Size is the most that it takes, where that is fixed and known, and Runtime is the runtime that this binds.
	Size    unit.Bytes
	Runtime report.Runtime
	// FromRequest says that the memory request itself is handed to the runtime, and FromLimit that the heap grows with the limit.
	FromRequest, FromLimit bool
}

// FromReport is the reverse of Settings.Report.
func FromReport(h *report.Heap) Settings {
	return Settings{h.GetName(), unit.Bytes(h.GetSizeBytes()), h.GetRuntime(), h.GetFromRequest(), h.GetFromLimit()}
}

// Report is nil where nothing sizes a heap.
func (s Settings) Report() *report.Heap {
	if s.Name == "" {
		return nil
	}
	return &report.Heap{Name: s.Name, SizeBytes: int64(s.Size), Runtime: s.Runtime, FromRequest: s.FromRequest, FromLimit: s.FromLimit}
}

// A setting and its value, if that is a plain amount. The first group names the setting.
var flag = regexp.MustCompile(`(-Xm[xs]|-XX:(?:Max|Initial|Min)(?:RAM|HeapSize)(?:Percentage|Fraction)?|--max[-_]old[-_]space[-_]size(?:-percentage)?|` +
	`GOMEMLIMIT|GCHeapHardLimit(?:Percent)?|-XX:Max(?:DirectMemory|Metaspace)Size|--maxmemory\b|--wiredTigerCacheSizeGB|shared_buffers|innodb[-_]buffer[-_]pool[-_]size)` +
	`[= ]?(?:(\d+)([kKmMgGtT]?)(?:i?B)?(?:$|[\s"']))?`)

// Variables in which flags are handed to a runtime.
var options = regexp.MustCompile(`(?i)(java|jvm|catalina|heap|node)_?\w*(opts|options|args|flags)`)

// Of reads a container's command and environment, and what the pod's downward API hands out.
func Of(c *corev1.Container, pod *corev1.PodSpec) Settings {
	s := fromDownwardAPI(c.Name, pod)
	texts := []string{strings.Join(slices.Concat(c.Command, c.Args), " ")}
	hidden := false
	for _, v := range c.Env {
		texts = append(texts, v.Name+"="+v.Value)
		// Flags that cannot be read here may override those that can.
		hidden = hidden || (v.ValueFrom != nil || strings.Contains(v.Value, "$")) && options.MatchString(v.Name)
	}
	if size := s.readFlags(texts); !hidden && !s.FromLimit && !s.FromRequest {
		s.Size = size
	}
	return s
}

// readFlags notes the settings in some texts, and returns the memory that they fix, or zero if that is not known.
func (s *Settings) readFlags(texts []string) unit.Bytes {
	var heap, beside unit.Bytes
	known := true
	for _, text := range texts {
		for _, match := range flag.FindAllStringSubmatch(text, -1) {
			// A clone does not keep the text, which may hold a secret, in memory.
			name, size := strings.Clone(match[1]), amountOf(match[1], match[2], match[3])
			switch {
			case strings.Contains(strings.ToLower(name), "percent") || strings.HasSuffix(name, "Fraction"):
				s.FromLimit = true
			case strings.HasSuffix(name, "MemorySize") || strings.HasSuffix(name, "spaceSize"):
				beside += size
			case name == "-Xms" || strings.HasPrefix(name, "-XX:Initial") || strings.HasPrefix(name, "-XX:Min"): // these bound nothing
			default:
				if size > heap && !s.FromLimit && !s.FromRequest {
					s.Name, s.Runtime = name, runtimeOf(name)
				}
				heap, known = max(heap, size), known && size > 0
			}
			s.Name = cmp.Or(s.Name, name)
		}
	}
	if !known || heap == 0 {
		return 0
	}
	return heap + beside
}

func runtimeOf(flag string) report.Runtime {
	switch {
	case strings.HasPrefix(flag, "-X"):
		return report.Runtime_RUNTIME_JVM
	case strings.Contains(flag, "old"):
		return report.Runtime_RUNTIME_NODEJS
	case flag == "GCHeapHardLimit":
		return report.Runtime_RUNTIME_DOTNET
	}
	return report.Runtime_RUNTIME_OTHER
}

// amountOf is zero where the digits are missing, or are not all that the setting can take.
func amountOf(flag, digits, suffix string) unit.Bytes {
	n, err := strconv.ParseInt(digits, 10, 64)
	shift := 10 * (strings.Index("kmgt", strings.ToLower(suffix)) + 1)
	switch {
	case runtimeOf(flag) == report.Runtime_RUNTIME_NODEJS:
		shift = 20
	case flag != "GOMEMLIMIT" && !strings.HasPrefix(flag, "-X"):
		return 0 // .NET's is hexadecimal, and a database needs much beside its cache
	case suffix == "":
		shift = 0
	}
	if err != nil || n > histogram.MaxValue>>shift || n<<shift < int64(unit.Mi) {
		return 0
	}
	return unit.Bytes(n << shift)
}
