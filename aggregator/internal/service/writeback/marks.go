package writeback

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

const helmRelease = "meta.helm.sh/release-name"

// target is the object that the checkout should have: the workload, or the custom resource of its operator.
func (j *job) target() manifest.ID {
	if owner := workload.MakerOf(j.Object); owner != nil {
		return manifest.ID{Group: manifest.Group(owner.APIVersion), Kind: owner.Kind, Namespace: j.live.Namespace, Name: owner.Name}
	}
	return j.live.ID
}

// isSigned says that the marks are the target's own. Those that an operator puts on a workload prove nothing.
func (j *job) isSigned() bool { return j.signed.ID == j.target() }

func (j *job) label(key string) string {
	return manifest.Text(j.signed.Fields, "metadata", "labels", key)
}

func (j *job) annotation(key string) string {
	return manifest.Text(j.signed.Fields, "metadata", "annotations", key)
}

func (j *job) chart() string { return cmp.Or(j.label("helm.sh/chart"), j.label("chart")) }

var chartVersion = regexp.MustCompile(`-v?\d+\.\d.*`)

func (j *job) chartName() string { return chartVersion.ReplaceAllString(j.chart(), "") }

func (j *job) isInstalledByHelm() bool { return j.annotation(helmRelease) != "" }

func (j *job) release() string {
	return cmp.Or(j.annotation(helmRelease), j.label("app.kubernetes.io/instance"), j.label("release"), j.application())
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

// needs are the objects whose sources the job must see.
func (j *job) needs() []source.Need {
	need := source.Need{ID: j.signed.ID, Mark: j.mark(), Release: j.release(), Chart: j.chart()}
	needs := []source.Need{need}
	if !j.isSigned() {
		needs = append(needs, source.Need{ID: j.target()})
	}
	for _, scaler := range j.Scalers {
		needs = append(needs, source.Need{ID: j.scalerID(scaler), Release: cmp.Or(need.Release, need.Name)})
	}
	return needs
}
