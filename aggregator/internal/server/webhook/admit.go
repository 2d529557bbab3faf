package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
)

// largestReview is a little more than the API server takes for an object.
const largestReview = 4 << 20

// patience is how long an owner is waited for: half of what the API server says that it will wait, which is 2 s by the chart.
func patience(r *http.Request) time.Duration {
	timeout, _ := time.ParseDuration(r.URL.Query().Get("timeout")) // other callers name none
	return cmp.Or(timeout, 2*time.Second) / 2
}

// ServeHTTP answers an AdmissionReview. It allows every pod.
func (w *Webhook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	// Only what is needed is decoded, and the pod only once.
	var review struct {
		Request struct {
			UID                    types.UID
			Operation              admissionv1.Operation
			Namespace, SubResource string
			Kind                   metav1.GroupVersionKind
			Object                 corev1.Pod
			DryRun                 bool
		}
	}
	if err := json.NewDecoder(http.MaxBytesReader(out, r.Body, largestReview)).Decode(&review); err != nil {
		http.Error(out, "read the AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}
	request := &review.Request
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Operation == admissionv1.Create && request.Kind.Kind == "Pod" && request.SubResource == "" {
		ctx, cancel := context.WithTimeout(r.Context(), patience(r))
		defer cancel()
		request.Object.Namespace = request.Namespace
		response.Patch = w.admit(ctx, &request.Object, request.DryRun)
	}
	if response.Patch != nil {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(admissionv1.AdmissionReview{ // the API server has given up, and admits the pod as it is
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: response,
	})
}

// admit returns the patch for a pod, or nil.
func (w *Webhook) admit(ctx context.Context, pod *corev1.Pod, dryRun bool) (patch []byte) {
	sized, err := w.size(ctx, pod, dryRun)
	if sized != nil {
		patch = patchOf(pod, sized)
	}
	outcome := "unchanged"
	if err != nil {
		outcome = "left"
		w.log.Info("a pod does not get all of its advice", "namespace", pod.Namespace, "pod", cmp.Or(pod.Name, pod.GenerateName), "cause", err)
	} else if patch != nil {
		outcome = "sized"
	}
	w.admissions.WithLabelValues(outcome).Inc()
	return patch
}

func patchOf(from, to *corev1.Pod) []byte {
	var operations []plan.Operation
	for _, list := range []struct {
		name     string
		from, to []corev1.Container
	}{{"initContainers", from.Spec.InitContainers, to.Spec.InitContainers}, {"containers", from.Spec.Containers, to.Spec.Containers}} {
		for i, c := range list.to {
			if !equality.Semantic.DeepEqual(c.Resources, list.from[i].Resources) {
				operations = append(operations, plan.Operation{Op: "add", Path: plan.Pointer("spec", list.name, strconv.Itoa(i), "resources"), Value: c.Resources})
			}
		}
	}
	if !maps.Equal(from.Annotations, to.Annotations) {
		operations = append(operations, plan.Operation{Op: "add", Path: "/metadata/annotations", Value: to.Annotations})
	}
	if len(operations) == 0 {
		return nil
	}
	patch, _ := json.Marshal(operations) // strings and quantities always encode
	return patch
}
