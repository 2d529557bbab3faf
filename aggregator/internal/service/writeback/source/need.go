package source

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
)

// A Need is a live object whose source is looked for. Only the sources that may hold one are rendered.
type Need struct {
	manifest.ID
	// Mark has no name if the object has none, or if that may be its operator's.
	Mark Mark
	// Release and Chart are what its labels say of them, if anything.
	Release, Chart string
}

// allows says whether the marks leave it open that the source deploys the object.
func (n Need) allows(s *Source) bool {
	return !s.IsOtherEnvironment() && (n.Mark.Name == "" || s.Mark.Name == "" || s.Has(n.Mark))
}

func (n Need) mayBeIn(namespace string) bool {
	return namespace == "" || namespace == n.Namespace || strings.Contains(namespace, "$")
}

func (r *Repo) isNeeded(s *Source) bool {
	// The releases tell which charts and values files are shared, so all must be known.
	return r.mayHave(s.Files, "HelmRelease") && s.Entry != "" || slices.ContainsFunc(r.Needs, func(n Need) bool {
		switch {
		case !n.allows(s):
			return false
		case s.Entry == "":
			return s.Has(n.Mark) || s.Err != nil || slices.ContainsFunc(s.Releases, func(release *Release) bool {
				return n.Release == release.Name || n.Release == s.Mark.Name && n.Release != "" || n.Release == "" && n.mayBeIn(release.Namespace)
			})
		case s.Overlay != nil && s.Parent == nil && !n.mayBeIn(s.Overlay.Namespace):
			return false
		}
		return r.mayHave(s.Files, n.Kind) || s.Overlay != nil && (s.Has(n.Mark) || r.hasUnseen(s.Entry))
	})
}

// hasUnseen says whether an overlay has objects that are in none of its files.
func (r *Repo) hasUnseen(entry string) bool {
	for name := range r.closure(entry, map[string]bool{}) {
		if k := r.kustomization(name); k != nil && (len(k.HelmCharts) > 0 || k.IsIncomplete) {
			return true
		}
	}
	return false
}

// deploysFolders says whether a source may have objects that deploy other files of the checkout.
func (r *Repo) deploysFolders(s *Source) bool {
	if s.Entry != "" {
		return r.mayHave(s.Files, "Kustomization", "Application", "ApplicationSet")
	}
	return s.generates || slices.ContainsFunc(s.Releases, func(release *Release) bool {
		return release.Chart.MakesDeployers() ||
			slices.ContainsFunc(release.Layers, func(l Layer) bool { return bytes.Contains(l.Text, []byte("targetRevision")) })
	})
}

// ociDigest is what Flux adds to the version of a chart from an OCIRepository.
var ociDigest = regexp.MustCompile(`_[0-9a-f]{12}$`)

// asDeployed narrows a range to the version that the live objects name. A nil source stands for any.
func (r *Repo) asDeployed(s *Source, chart helm.Remote) helm.Remote {
	var versions []string
	for _, n := range r.Needs {
		version, named := strings.CutPrefix(ociDigest.ReplaceAllString(n.Chart, ""), chart.Name+"-")
		if named && helm.IsExact(version) && (s == nil || n.allows(s)) && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	if len(versions) == 1 && !helm.IsExact(chart.Version) {
		chart.Version = versions[0]
	}
	return chart
}
