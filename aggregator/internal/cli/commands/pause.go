package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/aggregator/internal/service/resizing"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

func newPause(env *env) *cobra.Command {
	var restore bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop all resizing in the cluster",
		Long: `Stop all resizing, rescues and sizing of new pods in the whole cluster, whatever any policy says, until "snug resume".
Advice goes on. It works while the aggregator is down, and outlasts restarts and upgrades.
With --restore, also return each pod that snug has sized to its template's size. A pod that needs its rescue keeps it.
The exit status is 1 if any other could not be restored.`,
		Example: "  snug pause\n  snug pause --restore",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&restore, "restore", false, "Also return pods to their templates' sizes")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "With --restore, how long to wait for kubelets")
	output := addOutputFlag(cmd, "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if output.isData() && !restore {
			return errors.New("-o is for the pods of --restore")
		}
		client, installed, err := env.install(cmd.Context())
		if err != nil {
			return err
		}
		if err := resizing.Pause(cmd.Context(), client.Clients, installed, restore); err != nil {
			return err
		}
		if !installed.Found {
			env.printWarning("no aggregator was seen in the namespace " + installed.Namespace + ". If snug is in another, name that with -n: it is not paused")
		}
		if !output.isData() {
			fmt.Fprintln(env.Out, "snug is paused for the whole cluster, until `snug resume`. It rescues no pod meanwhile.")
		}
		if !restore {
			return nil
		}
		restoration, err := resizing.Restore(cmd.Context(), client, installed, timeout)
		if err != nil {
			return fmt.Errorf("snug is paused, but restoring stopped: %w", err)
		}
		if env.printWarnings(restoration.Warnings); output.isData() {
			err = printer.Data(env.Out, output.format, restoration)
		} else {
			env.printRestoration(restoration)
		}
		if err == nil && restoration.Count(resizing.NotRestored) > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

func newResume(env *env) *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "Let resizing go on after a pause",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, installed, err := env.install(cmd.Context())
			if err != nil {
				return err
			}
			wasOn, err := resizing.Resume(cmd.Context(), client.Clients, installed)
			if err == nil && wasOn {
				fmt.Fprintln(env.Out, "snug goes on: each workload's pods follow its mode again.")
			} else if err == nil {
				fmt.Fprintf(env.Out, "snug in the namespace %s is not paused.\n", installed.Namespace)
			}
			return err
		},
	}
}

// install is for the commands that cover the whole cluster, so that -n can only mean snug's namespace.
func (e *env) install(ctx context.Context) (*workloads.Client, install.Install, error) {
	client, err := e.workloads()
	if err != nil {
		return nil, install.Install{}, err
	}
	installed, err := install.Locate(ctx, client.Clients, cmp.Or(e.aggregatorNamespace, *e.flags.Namespace))
	if errors.Is(err, install.ErrElsewhere) {
		err = fmt.Errorf("%w\nA pause covers the whole cluster. For one namespace, set the policy mode=advise on it", err)
	}
	return client, installed, err
}

// pause warns if there is one.
func (e *env) pause(ctx context.Context, clients *kube.Clients) target.Pause {
	p := resizing.PauseOf(ctx, clients, e.aggregatorNamespace)
	if p.On {
		e.printWarning(p.String())
	}
	return p
}

func (e *env) printRestoration(r resizing.Restoration) {
	if len(r.Pods) == 0 {
		fmt.Fprintln(e.Out, "No pod has a size from snug.")
		return
	}
	fmt.Fprintf(e.Out, "At their templates' sizes: %d of %s that snug had sized.\n", r.Count(resizing.Restored), format.Counted(len(r.Pods), "pod"))
	rows := [][]string{{"NAMESPACE", "POD", "OUTCOME", "REASON"}}
	for _, pod := range r.Pods {
		if pod.Outcome != resizing.Restored {
			rows = append(rows, []string{pod.Namespace, pod.Name, string(pod.Outcome), pod.Reason})
		}
	}
	if len(rows) > 1 {
		fmt.Fprintln(e.Out)
		printer.Columns(e.Out, "", rows)
		fmt.Fprintln(e.Out, "\nA pod that is replaced starts at its template's size.")
	}
}
