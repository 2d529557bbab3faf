package resizing

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/aggregator/internal/core/recommend"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/aggregator/internal/kube/owner"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/annotation"
)

const (
	// betweenPasses gives kubelets time, and lets the webhook learn of the pause.
	betweenPasses = 2 * time.Second
	parallelPods  = 8
)

// An Outcome is what became of a pod that snug had sized.
type Outcome string

// The outcomes.
const (
	Restored    Outcome = "restored"     // it runs at its template's size
	Kept        Outcome = "kept"         // it is left on purpose: it needs its rescue, or someone else has resized it
	NotRestored Outcome = "not restored" // it should go back, and has not
)

// Restoration has each pod that snug had sized. Scripts rely on its JSON.
type Restoration struct {
	Pods     []RestoredPod `json:"pods"`
	Warnings []string      `json:"warnings,omitempty"`
}

// RestoredPod is one of a Restoration.
type RestoredPod struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	Reason    string  `json:"reason,omitempty"`

	// awaited says that its kubelet may yet carry the resize out.
	awaited bool
}

// Count is the number of pods with an outcome.
func (r Restoration) Count(outcome Outcome) (n int) {
	for _, pod := range r.Pods {
		if pod.Outcome == outcome {
			n++
		}
	}
	return n
}

// Restore returns the pods of a paused cluster to their templates' sizes, and waits for their kubelets for up to the
// timeout. A running aggregator does the same meanwhile, so the outcomes are by what the pods show in the end.
func Restore(ctx context.Context, client *workloads.Client, installed install.Install, timeout time.Duration) (last Restoration, err error) {
	var sent sync.Map
	var deadline time.Time
	err = wait.PollUntilContextCancel(ctx, betweenPasses, true, func(ctx context.Context) (done bool, err error) {
		if last, err = restoreAll(ctx, client, installed, &sent); err != nil {
			return false, err
		}
		if deadline.IsZero() { // the webhook may have sized one more meanwhile
			deadline = time.Now().Add(timeout)
			return false, nil
		}
		return time.Now().After(deadline) || !slices.ContainsFunc(last.Pods, func(pod RestoredPod) bool { return pod.awaited }), nil
	})
	return last, err
}

// A pass looks at each pod once.
type pass struct {
	*reader
	// sent has the last patch of each pod, by UID, from any pass.
	sent *sync.Map
}

func restoreAll(ctx context.Context, client *workloads.Client, installed install.Install, sent *sync.Map) (Restoration, error) {
	r, err := newReader(ctx, client, installed, "")
	if err != nil {
		return Restoration{}, err
	}
	var pods []*corev1.Pod
	if err := r.eachPod(ctx, "", func(pod *corev1.Pod) error {
		if target.Changed(pod) {
			pods = append(pods, pod.DeepCopy()) // or it would keep its whole page
		}
		return nil
	}); err != nil || len(pods) == 0 {
		return Restoration{Pods: []RestoredPod{}}, err
	}
	itemOf, err := itemsOfPods(ctx, client)
	if err != nil {
		return Restoration{}, err
	}
	outcomes := make([]RestoredPod, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelPods)
	for i, pod := range pods {
		item, err := itemOf(pod)
		group.Go(func() error {
			if err == nil {
				outcomes[i], err = pass{r, sent}.restore(ctx, item, pod)
			}
			if err != nil {
				outcomes[i] = RestoredPod{Outcome: NotRestored, Reason: err.Error()}
			}
			outcomes[i].Namespace, outcomes[i].Name = pod.Namespace, pod.Name
			return ctx.Err()
		})
	}
	err = group.Wait()
	return Restoration{Pods: outcomes, Warnings: r.warnings()}, err
}

func itemsOfPods(ctx context.Context, client *workloads.Client) (func(*corev1.Pod) (*workloads.Item, error), error) {
	listing, err := client.List(ctx, workloads.Query{})
	if err != nil {
		return nil, err
	}
	items, others := map[workload.Ref]*workloads.Item{}, client.Reader()
	for i := range listing.Items {
		items[listing.Items[i].Ref] = &listing.Items[i]
	}
	workloadOf, err := client.WorkloadsOfPods(ctx, "", func(ref workload.Ref) bool { return items[ref] != nil })
	return func(pod *corev1.Pod) (*workloads.Item, error) {
		ref := workloadOf(pod)
		switch {
		case ref == workload.Ref{}:
			return nil, owner.ErrNoWorkload
		case items[ref] == nil: // as a custom controller with no Recommendation
			item, err := others.Get(ctx, ref)
			if err != nil {
				return nil, err
			}
			items[ref] = &item
		}
		return items[ref], nil
	}, err
}

func (p pass) restore(ctx context.Context, item *workloads.Item, pod *corev1.Pod) (RestoredPod, error) {
	f, err := p.factsOf(ctx, item)
	if err := cmp.Or(err, p.addPod(ctx, &f, pod)); err != nil {
		return RestoredPod{}, err
	}
	f.Pause, f.Remembered.Signs = target.Pause{On: true, Restore: true}, signsOf(&f)
	result, err := p.size(ctx, &f)
	switch {
	case err != nil:
		return RestoredPod{}, err
	case result.Changed():
		return RestoredPod{Outcome: NotRestored, Reason: notCarriedOut, awaited: true}, p.send(ctx, f, result)
	}
	return outcomeOf(&f, result), nil
}

// signsOf stands in for the agents' warnings, which only the aggregator hears: a memory limit above both the template's
// and the advice's can only be a rescue's.
func signsOf(f *target.Facts) map[string]target.Signs {
	signs := map[string]target.Signs{}
	for _, c := range workload.FromPod(f.Pod).Containers {
		advice := ptr.Deref(recommend.InPool(f.Advice, cmp.Or(f.Node, target.AnyNode()).Pool, c.Name), annotation.Container{})
		usual := max(f.TemplateOf(c.Name, workload.Requirements{}).Limits.Memory, advice.Limits.Memory)
		signs[c.Name] = target.Signs{RanShort: c.Limits.Memory > usual}
	}
	return signs
}

// send asks for less after each refusal, so that a quota that bars one raise does not bar the rest.
func (p pass) send(ctx context.Context, f target.Facts, result target.Result) (refusal error) {
	for refused := ""; result.Changed(); result = target.Size(f) {
		patch := string(result.Patch())
		if earlier, _ := p.sent.Load(f.Pod.UID); earlier == patch {
			return cmp.Or(refusal, errors.New("its resize was taken back: `kubectl describe pod` says why"))
		}
		if patch != refused {
			err := kube.Resize(ctx, p.Typed, f.Pod, []byte(patch))
			switch {
			case err == nil:
				p.sent.Store(f.Pod.UID, patch)
				return nil
			case apierrors.IsNotFound(err):
				return errors.New("it has gone, or this cluster cannot resize pods: its replacement has the template's size")
			case !kube.IsRefusal(err):
				return err
			}
			refusal, refused = cmp.Or(refusal, err), patch
		}
		if result.Scope.IsLast() {
			break
		}
		f.Scope = result.Scope + 1
	}
	return refusal
}

const notCarriedOut = "its kubelet has not carried out the resize yet"

// outcomeOf is for a pod whose spec is as near to its template as it gets.
func outcomeOf(f *target.Facts, result target.Result) RestoredPod {
	if has, _ := target.Enforced(f.Pod); target.Patch(has, f.Pod) != nil {
		for _, c := range f.Pod.Status.Conditions {
			if (c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress) && c.Reason != "" {
				return RestoredPod{Outcome: NotRestored, Reason: "its kubelet says " + c.Reason + ": " + c.Message, awaited: c.Reason != corev1.PodReasonInfeasible}
			}
		}
		return RestoredPod{Outcome: NotRestored, Reason: notCarriedOut, awaited: true}
	}
	outcome, reasons := Kept, []string(nil)
	for _, o := range result.Obstacles {
		if reasons = append(reasons, o.Message); o.Kind != target.KeepsRescue && o.Kind != target.ByOthers {
			outcome = NotRestored
		}
	}
	for _, name := range f.UnknownOrigins() {
		reasons = append(reasons, "Container "+name+" is not in the template, so only a running aggregator can restore it.")
	}
	if len(reasons) == 0 {
		outcome = Restored
	}
	return RestoredPod{Outcome: outcome, Reason: strings.Join(reasons, " ")}
}
