package source

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
)

// An Installer is a helmfile that snug has not run, or a helm_release of Terraform. Only its text is known.
type Installer struct {
	checkout.Position
	Kind checkout.Kind
	text string
}

var (
	helmRelease  = regexp.MustCompile(`(?ms)^resource\s+"helm_release"\s+"[^"]*"\s*\{.*?^\}`)
	computedName = regexp.MustCompile(`(?m)^ {1,4}name\s*=\s*([^"\s]|"[^"]*\$\{)|- name:.*\{\{`)
	namesSizes   = regexp.MustCompile(`(?i)resources|requests|limits|cpu|memory|\.gotmpl|templatefile`)
)

// Installer returns what seems to install a release of a chart, or nil.
func (r *Repo) Installer(release, chart string) *Installer {
	named := regexp.MustCompile(`(?m)\bname\s*[:=]\s*["']?` + regexp.QuoteMeta(release) + `["']?\s*($|[,}#])`)
	var likely *Installer
	for _, i := range r.installers() {
		if at := named.FindStringIndex(i.text); at != nil {
			i.Line += strings.Count(i.text[:at[0]], "\n")
			return &i
		}
		isGeneral := i.Kind == checkout.Helmfile && r.Environment == "" || Mentions(words.Replace(i.text), release) || chart != "" && Mentions(words.Replace(i.text), chart)
		if likely == nil && isGeneral && computedName.MatchString(i.text) {
			likely = &i
		}
	}
	return likely
}

var words = strings.NewReplacer(`"`, " ", "\n", " ")

func (r *Repo) findInstallers() []Installer {
	var all []Installer
	for _, file := range r.terraform {
		text := string(r.Glance(file))
		for _, at := range helmRelease.FindAllStringIndex(text, -1) {
			line := 1 + strings.Count(text[:at[0]], "\n")
			all = append(all, Installer{checkout.Position{File: file, Line: line}, checkout.Terraform, text[at[0]:at[1]]})
		}
	}
	for _, file := range r.files {
		if r.summary(file).hasReleases && (isHelmfile(file) || !r.summary(file).isManifest && r.contains(file, "chart:")) {
			all = append(all, Installer{checkout.Position{File: file, Line: 1}, checkout.Helmfile, string(r.Glance(file))})
		}
	}
	return all
}

// OnlyPasses says whether the installer names a values file, and sets no size itself that would win over it.
func (i *Installer) OnlyPasses(file string) bool {
	name, err := filepath.Rel(filepath.Dir(i.File), file)
	return err == nil && filepath.Ext(file) != "" && strings.Contains(i.text, name) && !namesSizes.MatchString(i.text)
}
