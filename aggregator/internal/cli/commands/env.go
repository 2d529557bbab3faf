package commands

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
)

// env is what every command works with: the terminal, and the user's own way into the cluster.
type env struct {
	genericiooptions.IOStreams

	// terminal is the file behind Out, for asking what it can show.
	terminal            io.Writer
	flags               *genericclioptions.ConfigFlags
	aggregatorURL       string
	aggregatorNamespace string
}

func newEnv(streams genericiooptions.IOStreams) *env {
	flags := genericclioptions.NewConfigFlags(true).WithWarningPrinter(streams)
	flags.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.QPS = -1 // the API server's own flow control paces us
		return config
	}
	return &env{IOStreams: streams, flags: flags}
}

func (e *env) addFlags(flags *pflag.FlagSet) {
	e.flags.AddFlags(flags)
	flags.StringVar(&e.aggregatorURL, "aggregator-url", "", "Address of the aggregator's read API, in place of a port-forward")
	flags.StringVar(&e.aggregatorNamespace, "aggregator-namespace", "", "Namespace that snug is installed in (default: search all)")
}

func (e *env) config() (*rest.Config, error) {
	return e.flags.ToRESTConfig()
}

func (e *env) workloads() (*workloads.Client, error) {
	config, err := e.config()
	if err != nil {
		return nil, err
	}
	return workloads.New(config)
}

// aggregator returns a client of the read API. It connects at its first read.
func (e *env) aggregator() (*apiclient.Client, error) { return e.aggregatorIn(e.aggregatorNamespace) }

func (e *env) aggregatorIn(namespace string) (*apiclient.Client, error) {
	if e.aggregatorURL != "" {
		return apiclient.NewClient(e.aggregatorURL)
	}
	config, err := e.config()
	if err != nil {
		return nil, err
	}
	return apiclient.Forward(config, namespace)
}

// namespace is that of -n, else the kubeconfig's.
func (e *env) namespace() (string, error) {
	namespace, _, err := e.flags.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

func (e *env) printError(err error) {
	for line := range strings.Lines("error: " + err.Error()) {
		fmt.Fprintln(e.ErrOut, format.Printable(strings.TrimSuffix(line, "\n")))
	}
}

func (e *env) printWarning(text string) {
	fmt.Fprintln(e.ErrOut, "Warning:", format.Printable(text))
}

func (e *env) printWarnings(texts []string) {
	for _, text := range texts {
		e.printWarning(text)
	}
}
