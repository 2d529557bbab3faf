package resize

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/event"
	"github.com/snug-dev/snug/aggregator/internal/kube/informer"
	"github.com/snug-dev/snug/pkg/annotation"
)

// This file lists pods where their reports would come too late, or not at all: to restore them, and to give way in a quota.

const (
	// giveWayFor is how long raises stay back after a pod was last refused, or was too large for every node.
	giveWayFor = time.Hour
	// A controller tries again within this time, so an older Event is of a trouble that is over.
	eventLifetime = 20 * time.Minute
)

// A survey is a look at the pods of one namespace. The zero value follows the stop switch, in all.
type survey struct {
	namespace string
	// quota has refused a pod, for these amounts with commas between. Both are empty where pods are to be restored.
	quota, amounts string
}

func (r *Resizer) survey(ctx context.Context, s survey) error {
	pause := r.pause.State()
	if s.namespace == "" {
		r.retell()
	}
	refs := slices.DeleteFunc(r.workloads(), func(ref workload.Ref) bool { return s.namespace != "" && ref.Namespace != s.namespace })
	switch {
	case len(refs) == 0 || s.namespace == "" && !pause.Restore:
		return nil
	case pause.On && !pause.Restore:
		r.surveys.AddAfter(s, round)
		return nil
	}
	yields := annotation.GivesWay{Amounts: strings.Split(s.amounts, ","), Running: true, Cause: "ResourceQuota " + s.quota + " refused a pod"}
	for _, ref := range refs {
		if s.quota != "" && r.States.remembered(ref, r.clock.Now()).GivesWay.Running {
			r.giveWay(ref, yields) // for as long as the refusals go on
		}
	}
	err := kube.Each(ctx, r.clients.Typed.CoreV1().Pods(s.namespace).List, "", func(pod *corev1.Pod) error {
		if !target.Changed(pod) {
			return nil
		}
		switch a, f, ok := r.factsOfRead(ctx, pod); {
		case !ok:
		case s.quota == "":
			if result := target.Size(f); result.Changed() || len(result.Obstacles) > 0 {
				r.routine.Add(keyOf(a, pod))
			}
		case target.IsRaised(f, yields.Amounts):
			r.giveWay(a.Workload.Ref, yields)
			r.urgent.Add(keyOf(a, pod))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	return nil
}

// giveWay holds a workload's raises back, and says so.
func (r *Resizer) giveWay(ref workload.Ref, yields annotation.GivesWay) {
	now := r.clock.Now()
	yields.Until = target.RoundUp(now.Add(giveWayFor))
	before := r.States.remembered(ref, now).GivesWay
	y := joined(before, yields, now)
	r.States.edit(ref, func(state *stored.ResizeState) {
		state.GivesWay = &stored.GivesWay{Amounts: y.Amounts, Running: y.Running, Cause: y.Cause, Until: stored.Millis(y.Until)}
	})
	if before.Cause != y.Cause {
		r.events.Send(event.OnWorkload(r.catalog.Lookup(ref).Workload), event.ResizeGaveWay,
			"Raises above the template give way for an hour, since %s. To keep them, raise the template and make room for that.", y.Cause)
	}
	r.retell(ref)
}

// joined is two holds as one. That which bears on running pods gives the cause.
func joined(old, next annotation.GivesWay, now time.Time) annotation.GivesWay {
	if !now.Before(old.Until) || next.Running && !old.Running {
		return next
	}
	if old.Running && !next.Running {
		next.Running, next.Cause = true, old.Cause
	}
	next.Amounts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Amounts, next.Amounts))))
	return next
}

// A quota's refusal names only the amounts that are short.
var (
	exceededQuota = regexp.MustCompile(`exceeded quota: ([\w.-]+), requested: (\S+)`)
	shortAmount   = regexp.MustCompile(`(?:^|,)(requests\.|limits\.)?(cpu|memory)=`)
)

// watchRefusals reads the Event with which the controllers of Kubernetes say that they could not make a pod.
func (r *Resizer) watchRefusals() informer.Watch {
	return r.watchEvents("FailedCreate", func(e *corev1.Event, at time.Time) {
		if s, found := refusalIn(e); found && r.clock.Since(at) < eventLifetime {
			r.surveys.AddAfter(s, time.Second) // they come in bursts
		}
	})
}

func refusalIn(e *corev1.Event) (s survey, found bool) {
	refusal := exceededQuota.FindStringSubmatch(e.Message)
	if refusal == nil {
		return s, false
	}
	var amounts []string
	for _, short := range shortAmount.FindAllStringSubmatch(refusal[2], -1) {
		amounts = append(amounts, cmp.Or(short[1], "requests.")+short[2])
	}
	return survey{e.Namespace, refusal[1], strings.Join(amounts, ",")}, len(amounts) > 0
}

// watchEvents tells of each Event of a reason, with when it last happened, and keeps none.
func (r *Resizer) watchEvents(reason string, seen func(*corev1.Event, time.Time)) informer.Watch {
	return informer.New("events", informer.Selected(r.clients.Typed.CoreV1().Events(""), "", "reason="+reason), func(e *corev1.Event) *struct{} {
		seen(e, slices.MaxFunc([]time.Time{e.CreationTimestamp.Time, e.LastTimestamp.Time}, time.Time.Compare))
		return nil
	}, nil)
}
