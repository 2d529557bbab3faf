package writeback

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// target is the object that the checkout should have: the workload, or the custom resource of its operator.
func (j *job) target() manifest.ID {
	if owner := metav1.GetControllerOfNoCopy(j.Object); owner != nil {
		return manifest.ID{Group: manifest.Group(owner.APIVersion), Kind: owner.Kind, Namespace: j.live.Namespace, Name: owner.Name}
	}
	return j.live.ID
}

func (j *job) label(key string) string {
	return manifest.Text(j.live.Fields, "metadata", "labels", key)
}

func (j *job) annotation(key string) string {
	return manifest.Text(j.live.Fields, "metadata", "annotations", key)
}

func (j *job) chart() string { return cmp.Or(j.label("helm.sh/chart"), j.label("chart")) }

func (j *job) isInstalledByHelm() bool { return j.annotation("meta.helm.sh/release-name") != "" }

func (j *job) release() string {
	return cmp.Or(j.annotation("meta.helm.sh/release-name"), j.label("app.kubernetes.io/instance"), j.label("release"), j.application())
}

func (j *job) application() string {
	name, _, _ := strings.Cut(j.annotation("argocd.argoproj.io/tracking-id"), ":")
	name = cmp.Or(name, j.label("argocd.argoproj.io/instance"))
	return name[strings.Index(name, "_")+1:] // after the Application's namespace
}

// mark is the Flux or Argo CD object that has signed the workload. Its name is empty if none has.
func (j *job) mark() source.Mark {
	for _, flux := range [][2]string{{source.FluxHelmRelease, "helm"}, {source.FluxKustomization, "kustomize"}} {
		if prefix := flux[1] + ".toolkit.fluxcd.io/"; j.label(prefix+"name") != "" {
			return source.Mark{Tool: flux[0], Namespace: j.label(prefix + "namespace"), Name: j.label(prefix + "name")}
		}
	}
	return source.Mark{Tool: source.ArgoApplication, Name: j.application()}
}
