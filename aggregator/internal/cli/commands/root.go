// Package commands is the snug command line: one file a command, with kubectl's flags and habits.
package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// errReported ends a command with status 1 once it has said why itself.
var errReported = errors.New("already reported")

// Run runs the command line in args, program name first, and returns the exit status: as in kubectl, 0 or 1.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	out := &checkedWriter{Writer: streams.Out}
	env := newEnv(streams)
	env.terminal, env.Out = streams.Out, out
	root := newRoot(env, version)
	args, program := args[1:], filepath.Base(args[0])
	if strings.HasPrefix(program, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl snug"}
	}
	// kubectl completes a plugin by running kubectl_complete-NAME with the words typed so far.
	if strings.HasPrefix(program, "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)

	err := root.ExecuteContext(ctx)
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if out.err != nil && !errors.Is(err, out.err) {
		env.printError(fmt.Errorf("write the output: %w", out.err))
		err = cmp.Or(err, errReported)
	}
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		env.printError(err)
	}
	return 1
}

func newRoot(env *env, version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "snug",
		Short:         "Right-size Kubernetes workloads",
		Long:          "snug shows what workloads request against what they need, and applies the difference safely.",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "Print the version") // or cobra would spend kubectl's -v on it
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help' for usage", err, cmd.CommandPath())
	})
	env.addFlags(root.PersistentFlags())
	env.completeFlags(root)
	root.AddCommand(newGet(env), newExplain(env), newKills(env), newApply(env),
		newPreview(env), newPause(env), newResume(env), newSavings(env), newNodes(env),
		newUI(env), newBacktest(env), newImport(env), newStatus(env), newDoctor(env))
	return root
}

// checkedWriter remembers the first failure, so that no command can lose its output in silence.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.err = cmp.Or(w.err, err)
	return n, err
}
