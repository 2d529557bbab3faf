package change

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// rolloutFields are those of a workload's spec that decide what a change does to its pods.
var rolloutFields = []string{"paused", "strategy", "updateStrategy"}

// rolloutOf says how the workload would replace its pods, what then becomes of them, and what else the user should know.
func rolloutOf(object *unstructured.Unstructured, w *workload.Workload) (_ plan.Rollout, effect string, notes []string) {
	field := func(path ...string) any {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		return value
	}
	if w.Schedule != "" {
		active, _ := field("status", "active").([]any)
		return plan.Rollout{Running: len(active) * w.Replicas}, "Its next run gets the new values.", nil
	}
	// The API server fills in the built-in kinds' settings. A custom controller is taken to roll as a Deployment does.
	pods := func(value any, fallback string, roundUp bool) int {
		if value == nil {
			value = fallback
		}
		n, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(fmt.Sprint(value))), w.Replicas, roundUp)
		return n
	}
	strategy, surge, unavailable := "strategy", "25%", "25%"
	if field("spec", "updateStrategy") != nil || w.Kind == "StatefulSet" {
		strategy, surge, unavailable = "updateStrategy", "0", "1"
	}
	rolling, _ := field("spec", strategy, "rollingUpdate").(map[string]any)
	if canary, found := field("spec", strategy, "canary").(map[string]any); found {
		rolling = canary
	}
	if field("spec", strategy, "blueGreen") != nil {
		surge, unavailable = "100%", "0"
	}
	rollout := plan.Rollout{
		Running:     w.Replicas,
		Surge:       pods(rolling["maxSurge"], surge, true),
		Unavailable: pods(rolling["maxUnavailable"], unavailable, w.Kind == "DaemonSet"),
	}

	effect = "Its pods are replaced."
	if w.Replicas == 0 {
		effect = "It has no pods now. Its next ones get the new values."
	}
	switch field("spec", strategy, "type") {
	case "Recreate":
		rollout.Surge, rollout.Unavailable = 0, w.Replicas
		notes = append(notes, "its strategy is Recreate: all the pods stop before new ones start")
	case "OnDelete":
		notes = append(notes, "its strategy is OnDelete: each pod keeps the old values until it is deleted")
		effect = "Each pod gets the new values when it is next deleted."
	}
	if partition := pods(rolling["partition"], "0", true); partition > 0 {
		notes = append(notes, fmt.Sprintf("its partition is %d: that many pods keep the old values", partition))
	}
	if field("spec", "paused") == true {
		notes = append(notes, "it is paused: the pods keep the old values until it is resumed")
		effect = "Its pods are replaced once it is resumed."
	}
	return rollout, effect, notes
}
