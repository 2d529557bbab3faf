package writeback

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/manifest"
	"github.com/snug-dev/snug/test/cluster"
)

var update = flag.Bool("update", false, "Write each script's outcome into it")

func TestMain(m *testing.M) { cluster.Main(m) }

func readScript(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/scripts/" + name + ".txt")
	require.NoError(t, err)
	return string(text)
}

func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/scripts/*.txt")
	require.NoError(t, err)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".txt")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runScript(t, name, "helm")
		})
	}
}

func TestScriptsWithHelm3(t *testing.T) {
	for _, name := range []string{"repo", "helm-umbrella", "helm-random"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runScript(t, name, "helm3")
		})
	}
}

func runScript(t *testing.T, name, helm string) {
	text := readScript(t, name)
	s := load(t, text, helm)
	live := s.deploy()
	workloads := s.advise(live)
	isAsDeployed := true
	s.each("then", func(args []string) {
		require.Contains(t, s.read(args[0]), args[1])
		s.write(args[0], strings.Replace(s.read(args[0]), args[1], args[2], 1))
		isAsDeployed = false
	})

	plan := s.prepare(workloads)
	got := outcome(plan, workloads)
	if *update && helm == "helm" {
		commands, _, _ := strings.Cut(text, "-- want --\n")
		require.NoError(t, os.WriteFile("testdata/scripts/"+name+".txt", []byte(commands+"-- want --\n"+got), 0o644))
	} else {
		require.Equal(t, s.want, got)
	}
	require.NoError(t, plan.Write())

	again := s.prepare(workloads)
	assert.Empty(t, again.Diff(), "a second run")
	for i, result := range again.Results {
		assert.Equal(t, plan.Results[i].Refusal == nil, result.Refusal == nil, "a second run: %v", result.Refusal)
	}
	if isAsDeployed {
		assertDeployed(t, s, plan, live, s.deploy())
	}
}

// assertDeployed checks that the users' own tools now give each workload its advice, or all that it had if it was refused.
func assertDeployed(t *testing.T, s *script, plan *Plan, before, after []*manifest.Object) {
	old := s.advise(before)
	for i, workload := range s.advise(after) {
		j := newJob(workload, &Result{})
		if plan.Results[i].Refusal != nil {
			assert.Equal(t, old[i].Object, workload.Object)
		} else if !j.isOperated() { // no operator runs here
			assert.Empty(t, j.changedFields(), "%s", j)
		}
	}
	for _, d := range manifest.Diff(before, after) {
		isTold := slices.ContainsFunc(plan.Results, func(result Result) bool {
			return slices.ContainsFunc(result.Edits, func(e Edit) bool {
				return manifest.Canonical(e.New) == manifest.Canonical(d.After) || d.After == "" && e.Old == d.Before
			})
		})
		assert.True(t, isTold || strings.Contains(d.Path, "checksum") || d.Kind == "Secret" || d.Kind == "Job", "%+v", d)
	}
}
