package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// mostSizes bounds the sizes that a series remembers. The one that was reported longest ago goes.
const mostSizes = 8

// A size is requests and limits that some pods had, and when it was last reported, in Unix milliseconds.
type size struct {
	workload.Requirements
	last int64
	// The rest is not stored, since every pod reports again within a window: when the size appeared, and how many pods
	// reported it in the window that ends at windowEnd, and in the one before.
	first, windowEnd int64
	pods, before     uint32
}

// addSize says whether no other pod has the size at that time.
func (s *Series) addSize(r workload.Requirements, start, end int64) (isNew bool) {
	i := slices.IndexFunc(s.sizes, func(z size) bool { return z.Requirements == r })
	if i < 0 {
		i, s.sizes = len(s.sizes), append(s.sizes, size{Requirements: r})
	}
	z := &s.sizes[i]
	if isNew = z.last < start-(end-start); isNew {
		z.first, z.pods = start, 0
	}
	z.last = max(z.last, end)
	if (start+end)/2 >= z.windowEnd {
		z.windowEnd, z.pods, z.before = end, 0, z.pods
	}
	z.pods++
	if len(s.sizes) > 1 {
		slices.SortFunc(s.sizes, func(a, b size) int {
			return cmp.Or(cmp.Compare(b.last, a.last), slices.Compare(Container{Requirements: a.Requirements}.fields(), Container{Requirements: b.Requirements}.fields()))
		})
		s.sizes = s.sizes[:min(len(s.sizes), mostSizes)]
	}
	return isNew
}

// Running is the mean size of the pods that reported last: within a minute of the latest report, and since its size appeared.
func (s *Series) Running() workload.Requirements {
	if len(s.sizes) < 2 {
		return s.latest.Requirements
	}
	var sum [4]int64
	var pods int64
	for i, z := range s.sizes {
		if newest := s.sizes[0]; i > 0 && (z.last <= newest.first || z.last <= newest.last-time.Minute.Milliseconds()) {
			break
		}
		n := int64(min(max(z.pods, z.before, 1), 1000))
		for j, value := range [4]int64{int64(z.Requests.CPU), int64(z.Requests.Memory), int64(z.Limits.CPU), int64(z.Limits.Memory)} {
			sum[j] += n * value
		}
		pods += n
	}
	return workload.Requirements{Requests: resources(sum[0]/pods, sum[1]/pods), Limits: resources(sum[2]/pods, sum[3]/pods)}
}
