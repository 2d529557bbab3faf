//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/unit"
)

// A workload runs the program in test/load, as its one container and in a namespace of its own.
type workload struct {
	kind      string // Deployment, if empty
	args      string
	resources string // YAML
	node      string
	mode      string
	// policy has further keys, each as KEY=VALUE.
	policy []string
	// markedOn is a node on which the folder /state/$(NODE) exists from the start.
	markedOn string

	*site
	namespace string
}

const name = "load" // of each workload, and of its container

func (s *site) start(t *testing.T, w workload) *workload {
	t.Helper()
	w.site, w.namespace, w.kind = s, s.newNamespace(t), cmp.Or(w.kind, "Deployment")
	selector, restart := "{}", "Always"
	if w.node != "" {
		selector = "{kubernetes.io/hostname: " + w.node + "}"
	}
	spec := "{selector: {matchLabels: {app: load}}, template: %s}"
	if w.kind == "CronJob" {
		spec, restart = `{schedule: "* * * * *", concurrencyPolicy: Forbid, jobTemplate: {spec: {template: %s}}}`, "Never"
	}
	args, err := json.Marshal(strings.Fields(w.args))
	require.NoError(t, err)
	template := fmt.Sprintf(`{metadata: {labels: {app: load}}, spec: {
  nodeSelector: %s, restartPolicy: %s, automountServiceAccountToken: false, volumes: [{name: state, emptyDir: {}}],
  containers: [{name: load, image: %q, args: %s, resources: %s, volumeMounts: [{name: state, mountPath: /state}],
    workingDir: %q, env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}]}}`,
		selector, restart, s.loadImage, args, w.resources, "/state/"+w.markedOn) // the runtime makes the working folder
	var annotations []string
	for _, setting := range append([]string{"mode=" + cmp.Or(w.mode, "advise")}, w.policy...) {
		key, value, _ := strings.Cut(setting, "=")
		annotations = append(annotations, fmt.Sprintf("policy.snug.dev/%s: %q", key, value))
	}
	require.NoError(t, s.Apply(t.Context(), fmt.Sprintf(`
apiVersion: %s/v1
kind: %s
metadata: {name: load, namespace: %s, annotations: {%s}}
spec: %s
`, w.group(), w.kind, w.namespace, strings.Join(annotations, ", "), fmt.Sprintf(spec, template))))
	return &w
}

func (w *workload) group() string {
	if w.kind == "CronJob" {
		return "batch"
	}
	return "apps"
}

func (w *workload) object(ctx context.Context) (*unstructured.Unstructured, error) {
	resource := schema.GroupVersionResource{Group: w.group(), Version: "v1", Resource: strings.ToLower(w.kind) + "s"}
	return w.Dynamic.Resource(resource).Namespace(w.namespace).Get(ctx, name, metav1.GetOptions{})
}

// requireTemplateUntouched fails if anything but metadata was ever written.
func (w *workload) requireTemplateUntouched(t *testing.T) {
	t.Helper()
	object, err := w.object(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, object.GetGeneration(), "generation")
}

// awaitAdvice waits until the container's advice is as wanted, and returns it with the requests in Crane's annotation.
func (w *workload) awaitAdvice(t *testing.T, what string, wanted func(annotation.Container) bool) (advice annotation.Container, crane unit.Resources) {
	t.Helper()
	await(t, what, func(ctx context.Context) error {
		object, err := w.object(ctx)
		if err != nil {
			return err
		}
		annotations := object.GetAnnotations()
		ours, oursErr := annotation.Parse(annotations[annotation.Key])
		theirs, theirsErr := annotation.ParseCrane(annotations[annotation.CraneKey])
		if errors.Join(oursErr, theirsErr) != nil || ours.Container(name) == nil || !wanted(*ours.Container(name)) {
			return fmt.Errorf("the annotations are %v", annotations)
		}
		advice, crane = *ours.Container(name), theirs.Containers[0].Target
		return nil
	})
	t.Logf("requests %+v, limits %+v: %+v", advice.Requests, advice.Limits, advice.Reason)
	return advice, crane
}

func settled(c annotation.Container) bool { return !c.Provisional }
func bumped(c annotation.Container) bool  { return c.LastOOM != nil && c.LastOOM.Floor > 0 }

// awaitPod waits until the workload has one pod, whose container's status passes the check.
func (w *workload) awaitPod(t *testing.T, what string, check func(corev1.ContainerStatus) error) (pod corev1.Pod) {
	t.Helper()
	await(t, what, func(ctx context.Context) error {
		pods, err := w.pods(ctx, w.namespace, "")
		if err != nil {
			return err
		}
		if len(pods) != 1 || len(pods[0].Status.ContainerStatuses) == 0 {
			return fmt.Errorf("there are %d pods, or none has a status", len(pods))
		}
		pod = pods[0]
		return check(pod.Status.ContainerStatuses[0])
	})
	return pod
}

func running(status corev1.ContainerStatus) error {
	if status.State.Running == nil {
		return fmt.Errorf("the container is not running: %v", status.State.String())
	}
	return nil
}

func restarted(times int32) func(corev1.ContainerStatus) error {
	return func(status corev1.ContainerStatus) error {
		if status.RestartCount < times {
			return fmt.Errorf("the container has restarted %d times", status.RestartCount)
		}
		return nil
	}
}

// awaitSteady waits until the program has done its last step, after at most so many restarts, and returns its log.
func (w *workload) awaitSteady(t *testing.T, restarts int32) (pod corev1.Pod, log string) {
	t.Helper()
	pod = w.awaitPod(t, "the program has all its memory", func(status corev1.ContainerStatus) error {
		if status.RestartCount > restarts {
			return final{fmt.Errorf("the container has restarted %d times, last as %v", status.RestartCount, status.LastTerminationState.String())}
		}
		err := running(status)
		if err == nil {
			log, err = w.Kubectl(t.Context(), "", "-n", w.namespace, "logs", "-l", "app=load")
		}
		if steps := strings.Fields(w.args); err == nil && !strings.Contains(log, "done "+steps[len(steps)-1]) {
			err = fmt.Errorf("its log is %q", log)
		}
		return err
	})
	return pod, log
}

// history is the part of the read API's answer that the tests look at.
type history struct {
	FirstSample, LastSample  time.Time
	SampledMillis, CPUMicros uint64
	Kills                    []struct{ Limit unit.Bytes }
}

func (w *workload) query() string {
	return url.Values{"group": {w.group()}, "kind": {w.kind}, "namespace": {w.namespace}, "name": {name}}.Encode()
}

// awaitHistory waits until the container's history has samples from after a time.
func (w *workload) awaitHistory(t *testing.T, after time.Time) (h history) {
	t.Helper()
	await(t, "samples from after "+after.Format(time.TimeOnly), func(ctx context.Context) error {
		var answer struct{ Containers []history }
		if err := w.read(ctx, "/v1/history?"+w.query(), &answer); err != nil {
			return err
		}
		if len(answer.Containers) != 1 || answer.Containers[0].FirstSample.IsZero() || !answer.Containers[0].LastSample.After(after) { // a kill alone is no history
			return fmt.Errorf("the history is %+v", answer)
		}
		h = answer.Containers[0]
		return nil
	})
	return h
}

// events returns what snug has said in the workload's namespace.
func (w *workload) events(t *testing.T) []corev1.Event {
	t.Helper()
	all, err := w.Client.CoreV1().Events(w.namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var ours []corev1.Event
	for _, event := range all.Items {
		if strings.HasPrefix(event.Source.Component, "snug") {
			t.Logf("Event %s at %s: %s", event.Reason, event.LastTimestamp.Format(time.TimeOnly), event.Message)
			ours = append(ours, event)
		}
	}
	return ours
}
