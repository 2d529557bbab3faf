package workloads

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// ManagedBy names the reconciler that would put the old values back, if any.
func ManagedBy(object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	if operator := OperatorOf(object); operator != "" {
		return "the operator of " + operator
	}
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	for _, mark := range []struct{ tool, name string }{
		{"Argo CD application ", application},
		{"Argo CD application ", labels["argocd.argoproj.io/instance"]},
		{"Flux Kustomization ", labels["kustomize.toolkit.fluxcd.io/name"]},
		{"Flux HelmRelease ", labels["helm.toolkit.fluxcd.io/name"]},
		{"the Operator Lifecycle Manager, for ", labels["olm.owner"]},
		{"Rancher or Fleet, for ", annotations["objectset.rio.cattle.io/id"]},
	} {
		if mark.name != "" {
			return mark.tool + mark.name
		}
	}
	switch {
	case labels["addonmanager.kubernetes.io/mode"] == "Reconcile":
		return "the cluster's addon manager"
	case annotations["configmanagement.gke.io/managed"] == "enabled":
		return "Config Sync"
	}
	// Argo CD before 3.0 tracks by app.kubernetes.io/instance, which most charts set too. Its field manager tells them apart.
	for _, entry := range object.GetManagedFields() {
		switch entry.Manager {
		case "argocd-controller", "argocd-application-controller":
			return "Argo CD"
		case "kustomize-controller", "helm-controller":
			return "Flux"
		}
	}
	return ""
}

// OperatorOf names an object's owner.
func OperatorOf(object metav1.Object) string {
	owner := workload.MakerOf(object)
	if owner == nil {
		return ""
	}
	return owner.Kind + " " + owner.Name
}

// OwnsAnnotation says that a field manager has set an annotation.
func OwnsAnnotation(entry metav1.ManagedFieldsEntry, key string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`))
}
