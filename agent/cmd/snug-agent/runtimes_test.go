package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/node"
	"github.com/snug-dev/snug/test/tools"
)

const (
	other  = report.Runtime_RUNTIME_OTHER
	jvm    = report.Runtime_RUNTIME_JVM
	nodejs = report.Runtime_RUNTIME_NODEJS

	// Each prints a line that says "port", and then idles.
	idleJava = " -XX:TieredStopAtLevel=1 -m jdk.httpserver -b 127.0.0.1 -p 0"
	idleNode = ` --title=billing -e 'console.log("no port"); setInterval(() => {}, 1e9)'`
)

// renamed returns a copy of a pinned program under a name that says nothing, with its libraries beside it.
func (f *fixture) renamed(tool string) string {
	original, err := filepath.EvalSymlinks(tools.Need(f.T, tool))
	require.NoError(f, err)
	program := filepath.Join(f.TempDir(), "bin", "billing")
	require.NoError(f, os.Mkdir(filepath.Dir(program), 0o755))
	require.NoError(f, tools.Run("cp", original, program))
	require.NoError(f, os.Symlink(filepath.Join(original, "../../lib"), filepath.Join(program, "../../lib")))
	return program
}

// script returns the load's step that becomes a shell script.
func (f *fixture) script(lines ...string) string {
	path := filepath.Join(f.TempDir(), "start-billing")
	require.NoError(f, os.WriteFile(path, []byte("#!/bin/sh -e\n"+strings.Join(lines, "\n")+"\n"), 0o755))
	return "exec=" + path
}

func (f *fixture) deployScript(kind, name string, lines ...string) *node.Pod {
	return f.deployAs(node.Workload{Kind: kind, Name: name, Containers: []node.Container{
		{Name: name, Limits: memory(unit.Gi), Load: []string{f.script(lines...)}},
	}})
}

// gate returns a script's line that waits, as for a database, and what ends the wait.
func (f *fixture) gate() (line string, open func()) {
	path := filepath.Join(f.TempDir(), "open")
	return "until [ -e " + path + " ]; do sleep 1; done", func() { require.NoError(f, os.WriteFile(path, nil, 0o644)) }
}

// awaitRuntime also checks that no report ever said anything else.
func (f *fixture) awaitRuntime(container string, want report.Runtime) {
	f.Helper()
	f.awaitUsage(container, func(u *report.Usage) bool { return len(u.Container.Runtimes) > 0 })
	assert.Equal(f, []report.Runtime{want}, f.runtimes(container), container)
}

func (f *fixture) runtimes(container string) (all []report.Runtime) {
	for _, span := range f.usage(container) {
		all = append(all, span.Container.Runtimes...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestRenamedRuntimesAreToldBeforeAndAfterTheAgentStarts(t *testing.T) {
	f := newFixture(t, node.Options{Layout: node.Crun})
	java, js := f.renamed("java")+idleJava, f.renamed("node")+idleNode
	for name, line := range map[string]string{"old-java": "exec " + java, "old-js": js} {
		load := f.load(f.deployScript("Deployment", name, line), name)
		require.Eventually(t, func() bool { return strings.Contains(load.Log(), " port") }, cluster.Patience, 20*time.Millisecond)
	}
	f.deploy(node.Container{Name: "old-go"})
	// As in the chart's pod, the agent has two capabilities and sees no other process.
	f.launcher = strings.Fields("unshare --pid --kill-child --mount-proc setpriv --no-new-privs --bounding-set=-all,+bpf,+perfmon")
	f.startAgentWithEBPF()
	f.awaitRuntime("old-java", jvm)
	f.awaitRuntime("old-js", nodejs)
	f.awaitRuntime("old-go", other)

	wait, open := f.gate()
	f.deployScript("Deployment", "new-java", wait, java)
	f.deployScript("Deployment", "new-js", wait, js)
	f.awaitUsage("new-js", anyUsage)
	f.awaitReports(4)
	assert.Empty(t, slices.Concat(f.runtimes("new-java"), f.runtimes("new-js")), "a shell that waits says nothing yet")
	open()
	f.awaitRuntime("new-java", jvm)
	f.awaitRuntime("new-js", nodejs)
}

func TestJobsThatAreOverAtOnceAreTold(t *testing.T) {
	f := newFixture(t, node.Options{})
	java, js := f.renamed("java"), tools.Need(t, "node")
	f.startAgent("--window=10s")
	wait, open := f.gate()
	f.deployScript("Job", "java", wait, java+" -version")
	f.deployScript("Job", "js", wait, js+" -e 0")
	f.deployScript("Job", "failed", wait, "false")
	f.deployScript("Job", "shell", wait)
	f.awaitUrgent(4, isStart)
	open()
	f.awaitRuntime("java", jvm)
	f.awaitRuntime("js", nodejs)
	f.awaitRuntime("shell", other)
	f.awaitUsage("failed", anyUsage)
	assert.Empty(t, f.runtimes("failed"), "it may have failed before it got to its program")
}

func TestMessagesHaveTheHeapAndTheRepositoryButNoTextOfTheUsers(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgentWithEBPF()
	pod, err := f.node.Run(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: "web"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: "example.com/hush/web:1", Args: []string{"await", "hold=200Mi"},
			Env:       []corev1.EnvVar{{Name: "JAVA_OPTS", Value: "-Dpassword=hush -Xmx32m"}},
			Resources: corev1.ResourceRequirements{Limits: cluster.ResourceList(memory(64 * unit.Mi))},
		}}},
	})
	require.NoError(t, err)
	f.awaitRuntime("app", other)
	f.load(pod, "app").GoOn()
	killed := f.awaitUrgent(1, isKill)[0].Container
	assert.Equal(t, []report.Runtime{other}, killed.Runtimes)
	for _, c := range []*report.Container{killed, f.urgent(isStart)[0].Container, f.usage("app")[0].Container} {
		assert.Equal(t, "-Xmx", c.Heap.GetName())
		assert.EqualValues(t, 32*unit.Mi, c.Heap.GetSizeBytes())
		assert.Equal(t, report.RepositoryHash("hush/web"), c.ImageRepositoryHash)
		assert.NotContains(t, prototext.Format(c), "hush")
	}
}

func TestWithoutEBPFNoRuntimeIsToldAndTheReportSaysWhy(t *testing.T) {
	f := newFixture(t, node.Options{})
	f.startAgent("--ebpf=false")
	f.deploy(node.Container{})
	f.awaitUsage("app", anyUsage)
	f.awaitReports(4)
	assert.Empty(t, f.runtimes("app"))
	f.assertNoEBPF("--ebpf=false")
}
