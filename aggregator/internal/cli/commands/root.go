// Package commands is the snug command line: one file a command, with kubectl's flags and habits.
package commands

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// errReported ends a command with status 1 once it has said why itself.
var errReported = errors.New("already reported")

// Run runs the command line in args, program name first, and returns the exit status: as in kubectl, 0 or 1.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	env := newEnv(streams)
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
	root.AddCommand(newGet(env), newExplain(env), newApply(env), newNodes(env), newUI(env), newBacktest(env), newStatus(env))
	return root
}
