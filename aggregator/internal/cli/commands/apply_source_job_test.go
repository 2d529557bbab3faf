package commands

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/test/tools"
)

// gh stands in for GitHub. It keeps one pull request, and logs what it is asked.
const gh = `#!/bin/sh
echo "$1 $2" >>"$RUNNER_TEMP/gh.log"
case "$2" in
create) touch "$RUNNER_TEMP/open" ;;
list) [ ! -e "$RUNNER_TEMP/open" ] || echo 1 ;;
esac
`

func TestTheExampleJobKeepsOnePullRequestOpen(t *testing.T) {
	s := newSite(t)
	origin, runner := s.fromRepository(), s.checkout(map[string]string{"gh": gh})
	require.NoError(t, tools.Run("go", "build", "-o", runner.dir, tools.Repo("aggregator/cmd/snug")))
	origin.shell("git init -q -b main && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first")
	runner.shell("chmod +x gh && git clone -q --bare " + origin.dir + " origin.git")
	config, err := os.ReadFile(s.kubeconfig)
	require.NoError(t, err)

	var workflow struct {
		Jobs map[string]struct {
			Env   map[string]string
			Steps []struct{ Name, Run string }
		}
	}
	text, err := os.ReadFile(tools.Repo("deploy/examples/github-pull-request.yaml"))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &workflow))
	job := workflow.Jobs["advise"]
	env := []string{
		"RUNNER_TEMP=" + runner.dir, "XDG_CACHE_HOME=" + t.TempDir(), "HOME=" + t.TempDir(), "PATH=" + runner.dir + ":" + os.Getenv("PATH"),
		"CONFIG=" + string(config), "BRANCH=" + job.Env["BRANCH"],
	}
	for range 2 {
		clone := checkout{s, t.TempDir()}
		clone.shell("git clone -q " + filepath.Join(runner.dir, "origin.git") + " .")
		clone.shell("set +e\n"+job.Steps[2].Run+"true", env...) // as continue-on-error: the cluster has other tests' workloads
		clone.shell(job.Steps[3].Run, env...)
	}
	assert.Regexp(t, `(?s)^\s*release.yaml.*1 file changed.*\+.*cpu: 250m`, runner.shell("git -C origin.git diff --stat -p main snug/right-size"))
	assert.Contains(t, runner.read("description.md"), "## Right-size 1 workload")
	assert.Equal(t, "auth setup-git\npr list\npr create\nauth setup-git\npr list\npr edit\n", runner.read("gh.log"))
}
