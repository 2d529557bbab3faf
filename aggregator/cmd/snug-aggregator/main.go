// Command snug-aggregator turns the agents' reports into advice on workloads.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/server/app"
)

var version = "dev"

func main() {
	var options app.Options
	command := &cobra.Command{
		Use:          "snug-aggregator",
		Short:        "Turn the agents' reports into advice on workloads",
		Version:      version,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(*cobra.Command, []string) error {
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			return app.Run(ctx, options, version)
		},
	}
	command.Flags().Bool("version", false, "print the version") // or cobra would spend -v on it
	options.AddFlags(command.Flags())
	if command.Execute() != nil {
		os.Exit(1)
	}
}
