package history

import (
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/report"
)

// template is what the workload's template has said of the container.
type template struct {
	// repository is the report.RepositoryHash of its image, and zero until a template has been seen.
	repository uint32
	// size is the latest, and earlier the one before that.
	size, earlier workload.Requirements
	// cpuRaised and memoryRaised are when the request or the limit last went up, in Unix milliseconds.
	cpuRaised, memoryRaised int64
}

// SetTemplate notes the container as the template has it now, and says whether that is news. A return to the size
// before, as by an undo, is a raise only if revertsCount.
//
// History belongs to the program that was measured, so another image repository starts it afresh. The last program's
// is kept aside, and comes back with a rollback.
func (s *Series) SetTemplate(now time.Time, repository uint32, size workload.Requirements, revertsCount bool) (changed bool) {
	t := s.template
	if t.repository == repository && t.size == size {
		return false
	}
	if t.repository != 0 && t.size != size {
		if size != t.earlier || revertsCount {
			cpu, memory := workload.Raises(t.size, size)
			if cpu {
				t.cpuRaised = now.UnixMilli()
			}
			if memory {
				t.memoryRaised = now.UnixMilli()
			}
		}
		t.earlier = t.size
	}
	if t.repository != 0 && t.repository != repository {
		s.switchTo(repository)
	}
	t.repository, t.size = repository, size
	s.template = t
	return true
}

func (s *Series) switchTo(repository uint32) {
	last, former := *s, s.former
	last.former = nil
	if *s = (Series{}); former != nil && former.template.repository == repository {
		*s, former = *former, nil
	}
	// An image that never ran, such as a misspelt one, does not push out one that did.
	if s.former = former; !last.empty() {
		s.former = &last
	}
}

// Of is the series that a container's usage and kills belong in. During a rollout, some pods still run the former program.
func (s *Series) Of(c *report.Container) *Series {
	if s.former != nil && c.GetImageRepositoryHash() == s.former.template.repository {
		return s.former
	}
	return s
}

// HasFormer says that the container ran another program lately.
func (s *Series) HasFormer() bool { return s.former != nil }

// Raised is when the template last raised the container's CPU, and its memory. Each is zero if it never has.
func (s *Series) Raised() (cpu, memory time.Time) {
	return stored.Time(s.template.cpuRaised), stored.Time(s.template.memoryRaised)
}
