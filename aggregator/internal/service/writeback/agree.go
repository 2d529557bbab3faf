package writeback

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/aggregator/internal/service/writeback/source"
)

// agreeing keeps the origins that nothing on the live object contradicts. It notes why the likeliest of the others will not do.
func (r *run) agreeing(j *job, found []origin) []origin {
	return only(found, func(o origin) bool {
		against := r.contradiction(j, o)
		if against == "" || j.isNamed() {
			return true
		}
		kind := checkout.Elsewhere
		if o.source.Has(j.mark()) || o.hasNamespace() || o.source.Guessed && j.isSuggestedBy(o) {
			kind = checkout.Unclear
		}
		if j.doubt == nil || j.doubt.Kind == checkout.Elsewhere && kind != checkout.Elsewhere {
			j.doubt = r.position(o).Problemf("if it is, name it with "+j.flag(o.hint()),
				"%s is not the source of %s, since %s", o.source.Name, j, against).Of(kind)
		}
		return false
	})
}

// contradiction says what shows that an origin is some other workload's, if anything does.
func (r *run) contradiction(j *job, o origin) string {
	mark, release := j.mark(), j.annotation(helmRelease)
	if !j.isSigned() {
		return ""
	}
	if against := cmp.Or(j.otherPods(o.object), r.otherFolder(o.source)); against != "" {
		return against
	}
	switch {
	case o.source.Has(mark):
	case mark.Tool == source.FluxHelmRelease:
		return fmt.Sprintf("that is from HelmRelease %s, which is not in this directory", mark.Name)
	case mark.Name == "" && release != "" && !slices.ContainsFunc(o.source.Releases, func(r *source.Release) bool { return r.Name == release }):
		return "helm installed that as release " + release
	case mark.Name != "" && !o.hasNamespace() && len(j.paths()) == 0 && !j.isSuggestedBy(o) &&
		slices.ContainsFunc(r.sources, func(s *source.Source) bool { return s.Mark.Tool == mark.Tool }):
		return fmt.Sprintf("that is from %s %s, which is not among those in this directory", mark.Tool, mark.Name)
	}
	return ""
}

// otherPods says how an object's pods are of another program than the live ones, if they are.
func (j *job) otherPods(object *manifest.Object) string {
	written, live := imagesOf(object), imagesOf(j.signed)
	isShared := slices.ContainsFunc(written, func(c image) bool {
		return slices.ContainsFunc(live, func(l image) bool { return l.container == c.container || c.isLike(l) })
	})
	for _, c := range written {
		for _, l := range live {
			if (l.container == c.container || !isShared) && !c.isLike(l) {
				return fmt.Sprintf("it has the image %s, and the cluster has %s", manifest.Repository(c.name), manifest.Repository(l.name))
			}
		}
	}
	var against []string
	for key, value := range manifest.Map(object.Fields, "spec", "selector", "matchLabels") {
		has, text := manifest.Text(j.signed.Fields, "spec", "selector", "matchLabels", key), manifest.Text(value)
		if has != "" && has != text && !source.IsUnknown(text) { // a selector cannot be changed
			against = append(against, fmt.Sprintf("it selects pods with %s=%s, and the cluster with %s", key, text, has))
		}
	}
	if len(against) == 0 {
		return ""
	}
	return slices.Min(against)
}

type image struct{ container, name string }

func imagesOf(object *manifest.Object) []image {
	var images []image
	for _, list := range []string{"containers", "initContainers"} {
		for _, container := range manifest.List(object.Fields, podSpec(object).With(list)...) {
			if name := manifest.Text(container, "image"); manifest.Repository(name) != "" && !source.IsUnknown(manifest.Repository(name)) {
				images = append(images, image{manifest.Text(container, "name"), name})
			}
		}
	}
	return images
}

var dockerHub = strings.NewReplacer("index.docker.io/", "", "docker.io/", "", "library/", "")

// isLike allows for a mirror before the repository, and for a bare word that a build tool replaces.
func (i image) isLike(live image) bool {
	written, running := dockerHub.Replace(manifest.Repository(i.name)), dockerHub.Replace(manifest.Repository(live.name))
	isOpen := strings.Contains(manifest.Repository(i.name), "/") || !strings.ContainsAny(i.name, ":@")
	return written == running || isOpen && strings.HasSuffix(running, "/"+written)
}

// hasNamespace says whether a file gives the object its namespace.
func (o origin) hasNamespace() bool { return o.object.Namespace != "" && !o.source.Guessed }

// place is all that the names of an origin's files say.
func (o origin) place() string {
	place := o.source.File
	for _, release := range o.source.Releases {
		place += "/" + release.Chart.Path
	}
	return place
}

// isSuggestedBy says whether an origin's path has the name of the workload's namespace, release or application.
func (j *job) isSuggestedBy(o origin) bool {
	return slices.ContainsFunc([]string{j.live.Namespace, j.release(), j.mark().Name}, func(name string) bool {
		return name != "" && !slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool { return !source.Mentions(o.place(), word) })
	})
}

// hint is what names the origin in --source.
func (o origin) hint() string {
	if !o.source.Guessed {
		return "path=" + o.source.File
	}
	hint := "chart=" + o.source.Releases[0].Chart.Path
	for _, layer := range only(o.source.Releases[0].Layers, source.Layer.IsFile) {
		hint += ",values=" + layer.File
	}
	return hint
}

// checkTwins refuses an object that is taken for the source of two workloads. Only one of them can be sure of it.
func (r *run) checkTwins(j *job) *Problem {
	for _, twin := range r.jobs {
		if twin.origin == j.origin && twin.live.Namespace != j.live.Namespace && (!j.isNamed() || twin.isNamed()) {
			return r.position(j.origin).Problemf("give each namespace an overlay or a file of its own, or if it is only this one's, name it with "+
				j.flag(j.origin.hint()), "this could be the source of both %s and %s", j, twin).Of(checkout.Unclear)
		}
	}
	return nil
}
