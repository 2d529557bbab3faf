package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/checkout"
)

const fetchTimeout = 5 * time.Minute

// A Remote is a chart in a repository.
type Remote struct {
	// Repository is a URL, or @NAME for one that the user has added to helm. It is empty if nothing names it.
	Repository string
	// Version may also be a range, or an OCI registry's tag or digest.
	Name, Version string
	PlainHTTP     bool
}

// InRegistry splits the URL of a chart in an OCI registry.
func InRegistry(url, version string) Remote {
	url = strings.TrimSuffix(url, "/")
	i := strings.LastIndex(url, "/")
	return Remote{Repository: url[:max(0, i)], Name: url[i+1:], Version: version}
}

func (r Remote) String() string { return strings.TrimSpace(r.Name + " " + r.Version) }

// IsExact says whether a version can only be one chart.
var IsExact = regexp.MustCompile(`^(v?\d+\.\d+\.\d+([-+_]\S*)?|sha256:\w+)$`).MatchString

// A Fetcher keeps charts in a cache, and fills that with the user's own helm and its logins. It is safe for concurrent use.
type Fetcher struct {
	Program, Cache, Scratch string
	// Online lets it use the network. Without, it has only what earlier runs fetched.
	Online bool

	archives checkout.Memo[Remote, error]
	indexes  checkout.Memo[string, index]
}

// Get returns the file of a chart's archive.
func (f *Fetcher) Get(ctx context.Context, chart Remote) (string, error) {
	chart.Repository = strings.TrimSuffix(chart.Repository, "/")
	archive := filepath.Join(f.Cache, digest(chart.Repository, chart.Name, chart.Version)+".tgz")
	return archive, f.archives.Get(chart, func() error {
		switch _, err := os.Stat(archive); {
		case chart.Repository == "":
			return checkout.Position{}.Refusef(checkout.NoChart, "the checkout names no chart repository for %s", chart)
		case err == nil && (!f.Online || IsExact(chart.Version)):
			return nil
		case !f.Online:
			return checkout.Position{}.Refusef(checkout.NotFetched, "the chart %s is in %s", chart, checkout.Redact(chart.Repository))
		}
		if err := f.pull(ctx, chart, archive); err != nil {
			problem := checkout.Position{}.Wrap(err).Of(checkout.NoChart)
			problem.Remedy = cmp.Or(problem.Remedy, "log in with helm, or "+checkout.NoChart.Remedy)
			return problem
		}
		return nil
	})
}

var isTag = regexp.MustCompile(`^[A-Za-z][\w.-]*$`).MatchString

func (f *Fetcher) pull(ctx context.Context, chart Remote, archive string) error {
	dir, err := os.MkdirTemp(f.Scratch, "")
	if err != nil {
		return err
	}
	reference, flags, env := chart.Repository+"/"+chart.Name, []string{"pull", "--destination=" + dir}, []string(nil)
	inRegistry := strings.HasPrefix(reference, "oci://")
	if !inRegistry {
		known := f.indexes.Get(chart.Repository, func() index { return f.index(ctx, chart.Repository) })
		if known.err != nil {
			return known.err
		}
		reference, env = known.name+"/"+chart.Name, known.env
	}
	switch {
	case strings.HasPrefix(chart.Version, "sha256:"):
		reference += "@" + chart.Version
	case inRegistry && isTag(chart.Version) && !IsExact(chart.Version):
		reference += ":" + chart.Version
	case chart.Version != "":
		flags = append(flags, "--version="+strings.ReplaceAll(chart.Version, "_", "+"))
	}
	pull := func(plainHTTP bool) error {
		args := slices.Clone(flags)
		if plainHTTP {
			args = append(args, "--plain-http")
		}
		_, err := f.helm(ctx, "fetch "+chart.String(), env, append(args, "--", reference)...)
		return err
	}
	if err = pull(chart.PlainHTTP); err != nil && inRegistry && isLoopback(reference) && pull(!chart.PlainHTTP) == nil {
		err = nil // as for container tools, a registry on this machine needs no TLS
	}
	if err != nil {
		return err
	}
	return keep(dir, archive)
}

func isLoopback(reference string) bool {
	parsed, err := url.Parse(reference)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}

// keep moves the one file in a folder into the cache, where it is whole or absent.
func keep(dir, archive string) error {
	pulled, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(pulled) != 1 {
		return fmt.Errorf("helm pulled %d files for one chart", len(pulled))
	}
	content, err := os.ReadFile(pulled[0])
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(archive), 0o700)); err != nil {
		return err
	}
	draft := fmt.Sprint(archive, ".", os.Getpid(), filepath.Base(dir))
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, archive)
}

// An index is what helm needs to pull from an HTTP repository: its name, and the environment in which it has that.
type index struct {
	name string
	env  []string
	err  error
}

// index downloads a repository's index once, with the user's login if they have added it. Their own settings and cache stay as they are.
func (f *Fetcher) index(ctx context.Context, repository string) index {
	home := filepath.Join(f.Scratch, digest(repository))
	known := index{name: "charts", env: []string{"HELM_REPOSITORY_CACHE=" + home}}
	var added []struct{ Name, URL string }
	listed, _ := f.helm(ctx, "", nil, "repo", "list", "--output=json") // it fails if there are none
	_ = json.Unmarshal(listed, &added)
	for _, entry := range added {
		if slices.Contains([]string{strings.TrimSuffix(entry.URL, "/"), "@" + entry.Name, "alias:" + entry.Name}, repository) {
			known.name = entry.Name
			_, known.err = f.helm(ctx, "read "+repository, known.env, "repo", "update", "--", entry.Name)
			return known
		}
	}
	known.env = append(known.env, "HELM_REPOSITORY_CONFIG="+filepath.Join(home, "repositories.yaml"))
	_, known.err = f.helm(ctx, "read "+repository, known.env, "repo", "add", "--", known.name, repository)
	return known
}

func (f *Fetcher) helm(ctx context.Context, task string, env []string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, f.Program, args...)
	cmd.Env = append(os.Environ(), env...)
	return Output(cmd, task)
}
