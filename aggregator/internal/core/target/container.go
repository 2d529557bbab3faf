package target

import (
	"fmt"

	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// safeMargin is the room that a container needs above its use, to go back to its template's limit.
const safeMargin = 1.15

// A course is what snug does about one container.
type course int

const (
	leave   course = iota
	restore        // return to the template's size
	rescue         // raise memory that runs short, and else have the template's size
	warmUp         // as rescue, but lower nothing: the advice is provisional, or for other pods
	raise          // take the advice upward only: a person's raise outranks it
	adopt          // take the advice
)

// A situation is all that one container's own goal depends on.
type situation struct {
	Course course
	Policy policy.Policy
	// Now is what the container has. Template is what it started with, which ratios and ceilings rest on so that one resize
	// does not shape the next. Origin is Now with snug's own changes taken back.
	Now, Template, Origin workload.Requirements
	// Advice is nil if there is none.
	Advice *annotation.Container
	Signs
	// Asked is the memory limit of a rescue that the kubelet has not carried out.
	Asked          unit.Bytes
	MayLower, Leak bool
	// NoTemplate says that the advice cannot know what this pod was given, or why.
	NoTemplate bool
	// Follows says that the CPU request goes to Step, if that is known. MayStepDown is MayLower without the wait for a turn.
	Follows, MayStepDown bool
	Step                 unit.Millicores
}

// A goal is the size that a container should have.
type goal struct {
	workload.Requirements
	// Why is the cause of a change. Capped is a sentence that says what keeps it from being more.
	Why, Capped string
	// KeepsRescue says that memory is not restored.
	KeepsRescue bool
}

const toTemplate = "to its template's size"

func (s situation) goal() goal {
	g := goal{Requirements: s.Now, Why: toTemplate}
	switch s.Course {
	case leave:
		return g
	case restore:
		return s.restored()
	case rescue:
		take(&g.Requirements, s.Origin, ofCPU)
		atLeast(&g.Requirements, s.Origin, ofMemory)
	case warmUp, raise:
		atLeast(&g.Requirements, s.Origin, amounts)
	case adopt:
	}
	switch before := g.Requirements; {
	case s.Course >= raise:
		if s.takeAdvice(&g); s.Follows {
			s.takeStep(&g)
		}
		switch {
		case g.Requirements == before:
		case s.Advice.Harm != nil:
			g.Why = "to take back a decrease that did harm"
		case s.Follows && g.Requests.CPU != before.Requests.CPU && g.Requests.CPU != s.Advice.Requests.CPU:
			g.Why = "to follow the advice and its load"
		default:
			g.Why = "to follow the advice"
		}
	case recommend.Floor(s.Advice) > 0:
		if move(&g.Requests.Memory, &g.Limits.Memory, s.Advice.Requests.Memory, s.Advice.Limits.Memory, false); g.Requirements != before {
			g.Why = "after an OOM kill"
		}
	}
	rescued := s.Asked > g.Limits.Memory
	if rescued {
		g.Why, g.Limits.Memory = "to keep it from an OOM kill", s.Asked
	}
	if w := s.Warning; w != nil && g.Limits.Memory > 0 && w.needs() > g.Limits.Memory {
		g.Why, g.Limits.Memory, rescued = w.Cause(), w.needs(), true
	}
	s.bound(&g)
	if rescued && g.Limits.Memory > s.Now.Limits.Memory {
		g.Requests.Memory = max(g.Requests.Memory, s.requestFor(g.Limits.Memory))
	}
	return g
}

func (s situation) takeAdvice(g *goal) {
	mayLower := s.MayLower && s.Course == adopt
	move(&g.Requests.CPU, &g.Limits.CPU, s.Advice.Requests.CPU, s.Advice.Limits.CPU, mayLower)
	move(&g.Requests.Memory, &g.Limits.Memory, s.Advice.Requests.Memory, s.Advice.Limits.Memory, mayLower && s.Warning == nil && !s.Leak)
	if g.Limits.Memory < s.Now.Limits.Memory {
		g.Limits.Memory = min(max(g.Limits.Memory, s.Advice.SafeLimits.Memory), s.Now.Limits.Memory)
	}
	for _, limit := range []amount{cpuLimit, memoryLimit} {
		if given := limit.of(s.Origin); s.NoTemplate && limit.of(g.Requirements) < given {
			if *limit.in(&g.Requirements) = given; limit.pair()[0].of(s.Origin) == given {
				*limit.pair()[0].in(&g.Requirements) = given
			}
		}
	}
}

// move takes a request and a limit to the advised ones. It adds no limit, and lowers nothing unless it may.
func move[T ~int64](request, limit *T, advisedRequest, advisedLimit T, mayLower bool) {
	if advisedRequest == 0 {
		return
	}
	if mayLower || advisedRequest > *request {
		*request = advisedRequest
	}
	if *limit > 0 && advisedLimit > 0 && (mayLower || advisedLimit > *limit) {
		*limit = advisedLimit
	}
	if *limit > 0 {
		*limit = max(*limit, *request)
	}
}

// requestFor keeps the template's ratio.
func (s situation) requestFor(limit unit.Bytes) unit.Bytes {
	if s.Template.Limits.Memory == 0 {
		return 0
	}
	return min(workload.Scale(limit, s.Template.Requests.Memory, s.Template.Limits.Memory).CeilMi(), limit)
}

// bound stops a raise of memory at the policy's lowest ceiling. It takes away nothing that the pod has, or came with.
func (s situation) bound(g *goal) {
	stopAt := func(ceiling unit.Bytes, name string) {
		for _, a := range ofMemory {
			if most := max(int64(ceiling), a.of(s.Now), a.of(s.Origin)); a.of(g.Requirements) > most {
				*a.in(&g.Requirements), g.Capped = most, "Its memory is not raised past "+name+"."
			}
		}
	}
	if !exceeds(g.Requirements, s.Now, ofMemory) {
		return
	}
	if base := max(s.Template.Limits.Memory, s.Template.Requests.Memory); base > 0 {
		most := scale(base, s.Policy.ResizeMaxRatio)
		stopAt(most, fmt.Sprintf("%s, which is resize-max-ratio (%g) times the template's %s", most, s.Policy.ResizeMaxRatio, base))
	}
	if s.Policy.MemMax > 0 {
		stopAt(s.Policy.MemMax, "mem-max, which is "+s.Policy.MemMax.String())
	}
	if s.Leak {
		stopAt(0, "its present size, because a leak is suspected")
	}
}

func (s situation) restored() goal {
	g := goal{Requirements: s.Origin, Why: toTemplate}
	if g.KeepsRescue = exceeds(s.Now, s.Origin, ofMemory) && s.mayNeedRescue(); g.KeepsRescue {
		atLeast(&g.Requirements, s.Now, ofMemory)
	}
	return g
}

// needsRescue says that this very container would run short under its template's limit.
func (s situation) needsRescue() bool {
	return s.RanShort || s.Origin.Limits.Memory > 0 && scale(s.Used, safeMargin) > s.Origin.Limits.Memory
}

// mayNeedRescue also goes by the workload's other pods, and is true where nothing shows that a lower limit would do.
func (s situation) mayNeedRescue() bool {
	switch {
	case s.Now.Limits.Memory > 0 && s.Now.Limits.Memory <= s.Origin.Limits.Memory:
		return false
	case s.needsRescue() || recommend.Floor(s.Advice) > 0:
		return true
	case s.Now.Limits.Memory == 0:
		return false
	case s.Advice == nil || s.Advice.Requests.Memory == 0 || s.Policy.Ignore: // an ignored workload's advice is old
		return s.Used == 0
	}
	return min(s.Advice.Limits.Memory, s.Advice.SafeLimits.Memory) > s.Origin.Limits.Memory
}
