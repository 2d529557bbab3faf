package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/snug-dev/snug/aggregator/internal/dashboard"
)

func newUI(env *env) *cobra.Command {
	var port uint16
	var scoring scoringFlags
	var options dashboard.Options
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the dashboard on this machine",
		Long: "Serve the dashboard on loopback, and print its address. It reads and changes the cluster with your own rights.\n" +
			"It shows every namespace unless you name one with -n. If you may not list them all, it shows your context's.\n" +
			"It shows money where the cluster's policy has prices, or where you give your own.",
		Example: `  snug ui
  snug ui -n shop --cpu-price 0.031 --memory-price 0.004`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, price := range []float64{options.Prices.CPU, options.Prices.Memory} {
				if !(price >= 0) || math.IsInf(price, 0) {
					return fmt.Errorf("price %v: want zero or more", price)
				}
			}
			if options.Scoring, err = scoring.parse(); err != nil {
				return err
			}
			if err := env.describeTo(&options); err != nil {
				return err
			}
			collectLessOften()
			pages, err := dashboard.New(options)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
			if errors.Is(err, syscall.EADDRINUSE) && !cmd.Flags().Changed("port") {
				listener, err = net.Listen("tcp", "127.0.0.1:0")
			}
			if err != nil {
				return err
			}
			fmt.Fprintln(env.ErrOut, "Open this address. Its token lets a browser act as you until you press Ctrl-C.")
			fmt.Fprintln(env.Out, pages.URL(listener.Addr()))

			defer func() {
				for _, outcome := range pages.Close() {
					env.printWarning(outcome)
				}
			}()
			server := &http.Server{Handler: pages, ReadHeaderTimeout: 10 * time.Second}
			defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })()
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.Uint16Var(&port, "port", 7684, "Port to listen on; a free one is taken if this is 0, or if the default is in use")
	flags.Float64Var(&options.Prices.CPU, "cpu-price", 0, "Price of one core for an hour, in place of the policy's cpu-price")
	flags.Float64Var(&options.Prices.Memory, "memory-price", 0, "Price of one GiB for an hour, in place of the policy's mem-price")
	flags.StringVar(&options.Prices.Currency, "currency", "", "Symbol or code, such as $ or EUR, in place of the policy's currency")
	scoring.add(flags)
	return cmd
}

// describeTo tells the dashboard which cluster to show, and how to reach it.
func (e *env) describeTo(options *dashboard.Options) (err error) {
	if options.Config, err = e.config(); err != nil {
		return err
	}
	if options.Aggregator, err = e.aggregator(); err != nil {
		return err
	}
	kubeconfig, err := e.flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	options.Cluster = cmp.Or(*e.flags.Context, kubeconfig.CurrentContext, options.Config.Host)
	options.Namespace, options.AggregatorNamespace = *e.flags.Namespace, e.aggregatorNamespace
	options.OwnNamespace, err = e.namespace()
	return err
}
