package source

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/helm"
)

// A summary is what a search of a file's text shows. It spares parsing the files that concern no workload.
type summary struct {
	// kinds and names are the values of all keys called so, and keys are those at the top.
	kinds, names, keys                 []string
	isManifest, hasReleases, hasRemark bool
}

var (
	kindValue = regexp.MustCompile(`kind["']?\s*:\s*(?:&\S+\s+)?["']?([\w*]+)`)
	nameValue = regexp.MustCompile(`name["']?\s*:\s*(?:&\S+\s+)?["']?([^\s"',}]+)`)
)

func (r *Repo) summary(file string) summary {
	return r.summaries.Get(file, func() summary {
		text := r.Glance(file)
		s := summary{
			isManifest: isManifest(text), hasRemark: bytes.Contains(text, []byte("snug")),
			hasReleases: bytes.HasPrefix(text, []byte("releases:")) || bytes.Contains(text, []byte("\nreleases:")),
		}
		if len(text) < largestValues {
			s.keys = topKeys(text)
		}
		if !s.isManifest && !r.isKustomization(file) {
			return s
		}
		s.kinds, s.names = captures(kindValue, text), captures(nameValue, text)
		if !bytes.Contains(text, []byte("kustomize.toolkit.fluxcd.io/v")) { // Kustomize's own file has that kind too
			s.kinds = slices.DeleteFunc(s.kinds, func(kind string) bool { return kind == "Kustomization" })
		}
		return s
	})
}

// isManifest tells objects from values, which may have objects further in.
func isManifest(text []byte) bool {
	hasOtherKeys := false
	for line := range bytes.Lines(text) {
		key := bytes.TrimLeft(line, `"'`)
		if bytes.HasPrefix(key, []byte("apiVersion")) || bytes.HasPrefix(key, []byte("kind:")) {
			return true
		}
		if bytes.HasPrefix(bytes.TrimPrefix(line, []byte("--- ")), []byte("{")) {
			return bytes.Contains(text, []byte("apiVersion"))
		}
		hasOtherKeys = hasOtherKeys || !bytes.ContainsAny(line[:1], " \t\r\n#-")
	}
	return !hasOtherKeys && bytes.Contains(text, []byte("apiVersion"))
}

// largestValues is as much as helm can store of a release.
const largestValues = 1 << 20

func topKeys(text []byte) []string {
	if bytes.HasPrefix(text, []byte("{")) {
		return slices.Collect(maps.Keys(helm.Values(text)))
	}
	var keys []string
	for line := range bytes.Lines(text) {
		if key, _, found := bytes.Cut(line, []byte(":")); found && !bytes.ContainsAny(line[:1], " \t#-") {
			keys = append(keys, strings.Trim(string(key), `"' `))
		}
	}
	return keys
}

func captures(pattern *regexp.Regexp, text []byte) []string {
	var found []string
	for _, match := range pattern.FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	slices.Sort(found)
	return slices.Clone(slices.Compact(found))
}

// mayHave says whether one of the files may have an object of one of the kinds.
func (r *Repo) mayHave(files map[string]bool, kinds ...string) bool {
	for file := range files {
		if slices.ContainsFunc(r.summary(file).kinds, func(kind string) bool {
			return slices.Contains(kinds, kind) || kind == "ENC" || strings.HasPrefix(kind, "*")
		}) {
			return true
		}
	}
	return false
}

func (r *Repo) mayName(files map[string]bool, name string) bool {
	for file := range files {
		if slices.Contains(r.summary(file).names, name) {
			return true
		}
	}
	return false
}

// Remarked returns the files that may have a comment for snug.
func (r *Repo) Remarked() []string {
	return slices.DeleteFunc(slices.Clone(r.files), func(file string) bool { return !r.summary(file).hasRemark })
}
