package commands

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/snug-dev/snug/aggregator/internal/api/apiclient"
	"github.com/snug-dev/snug/aggregator/internal/cli/printer"
	"github.com/snug-dev/snug/aggregator/internal/core/format"
)

// checkTimeout bounds each check, since the API server may be what is wrong.
const checkTimeout = 45 * time.Second

// examination is what `snug doctor` has found out.
type examination struct {
	Healthy   bool   `json:"healthy"`
	Installed bool   `json:"installed"`
	Namespace string `json:"namespace"`
	// Checks say in a few words what each check saw.
	Checks   []checked    `json:"checks"`
	Agents   []nodeHealth `json:"agents,omitempty"`
	Findings []finding    `json:"findings"`

	client kubernetes.Interface
	// agent is nil before an install.
	agent      *appsv1.DaemonSet
	aggregator func() (*apiclient.Client, error)
	nodes      []metav1.PartialObjectMetadata
}

type checked struct {
	Name string `json:"name"`
	Saw  string `json:"saw"`
}

func newDoctor(env *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster before and after snug is installed",
		Long: `Check the cluster's version, its kinds of node, Pod Security, storage and your rights. Once snug is installed, also
check its pods, and what each agent could attach. Each finding has its remedy, and a fault gives exit status 1.
It changes nothing: the one pod that it asks for is a dry run.
-n names the namespace. Without it, that is the one where snug is installed, or else "snug".`,
		Example: "  snug doctor\n  snug doctor -n sizing -o json",
		Args:    cobra.NoArgs,
	}
	output := addOutputFlag(cmd, "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		x, err := env.examine(cmd.Context())
		if err != nil {
			return err
		}
		if output.isData() {
			err = printer.Data(env.Out, output.format, x)
		} else {
			env.printExamination(x)
		}
		if err == nil && !x.Healthy {
			return errReported
		}
		return err
	}
	return cmd
}

func (e *env) examine(ctx context.Context) (*examination, error) {
	config, err := e.config()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{} // they are about the dry run's pod
	x := &examination{Namespace: cmp.Or(e.aggregatorNamespace, *e.flags.Namespace), Findings: []finding{}, aggregator: e.aggregator}
	if x.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if err := x.locate(ctx); err != nil {
		return nil, err
	}
	e.aggregatorNamespace = x.Namespace

	x.check(ctx, "Kubernetes", x.checkVersion)
	x.check(ctx, "Nodes", x.checkNodes)
	x.check(ctx, "Pod Security", x.checkAdmission)
	x.check(ctx, "Storage", x.checkStorage)
	x.check(ctx, "Your rights", x.checkRights)
	if x.Installed {
		x.check(ctx, "Pods", x.checkPods)
		x.check(ctx, "Aggregator", x.checkAggregator)
	}
	x.Healthy = faultsFirst(x.Findings)
	return x, ctx.Err()
}

// locate finds the release by its agents.
func (x *examination) locate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := x.client.AppsV1().DaemonSets(x.Namespace).List(ctx, metav1.ListOptions{LabelSelector: snugLabel, FieldSelector: "metadata.name=snug-agent"})
	switch {
	case apierrors.IsForbidden(err) && x.Namespace == "":
		return fmt.Errorf("look for snug (name its namespace with -n): %w", err)
	case err != nil:
		return fmt.Errorf("look for snug: %w", err)
	case len(found.Items) > 1:
		return fmt.Errorf("snug is installed in %s and in %s: choose one with -n", found.Items[0].Namespace, found.Items[1].Namespace)
	case len(found.Items) == 1:
		x.Installed, x.agent, x.Namespace = true, &found.Items[0], found.Items[0].Namespace
	}
	x.Namespace = cmp.Or(x.Namespace, "snug")
	return nil
}

// check goes on after a failure. One for lack of a right says nothing against the cluster.
func (x *examination) check(ctx context.Context, name string, check func(context.Context) (saw string, err error)) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	saw, err := check(ctx)
	if apierrors.IsForbidden(err) {
		saw = "not checked"
		x.find(false, name+" could not be checked: "+err.Error(), "Run this again as someone who has that right.")
	} else if err != nil {
		saw = "not checked"
		x.find(true, name+" could not be checked: "+err.Error(), "See whether the API server answers kubectl, and try again.")
	}
	x.Checks = append(x.Checks, checked{name, saw})
}

func (x *examination) find(fault bool, what, remedy string) {
	if f := (finding{fault, what, remedy}); !slices.Contains(x.Findings, f) {
		x.Findings = append(x.Findings, f)
	}
}

func (e *env) printExamination(x *examination) {
	rows := [][]string{{"snug:", "not installed in namespace " + x.Namespace}}
	if x.Installed {
		rows[0][1] = "installed in namespace " + x.Namespace
	}
	for _, c := range x.Checks {
		rows = append(rows, []string{c.Name + ":", c.Saw})
	}
	printer.Columns(e.Out, "", rows)
	e.printAgents(x.Agents)
	fmt.Fprintln(e.Out)
	e.printFindings(x.Findings)
}

// printAgents has a row for each kind of node, and below them why any lacks a feature.
func (e *env) printAgents(agents []nodeHealth) {
	kinds, lacks := map[[5]string][]string{}, map[string][]string{}
	for _, n := range agents {
		if n.LastReport.IsZero() {
			continue
		}
		kind := [5]string{cmp.Or(n.Kernel, "-"), n.CgroupVersion, n.OOMSource, cmp.Or(n.MemoryPressureSource, "-"), n.discovery()}
		kinds[kind] = append(kinds[kind], n.Name)
		for feature, reason := range n.Unavailable {
			lacks[feature+": "+reason] = append(lacks[feature+": "+reason], n.Name)
		}
	}
	if len(kinds) == 0 {
		return
	}
	rows := [][]string{{"NODES", "SUCH AS", "KERNEL", "CGROUP", "OOM SOURCE", "PRESSURE", "NEW CONTAINERS"}}
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), func(a, b [5]string) int { return slices.Compare(a[:], b[:]) }) {
		rows = append(rows, append([]string{strconv.Itoa(len(kinds[kind])), kinds[kind][0]}, kind[:]...))
	}
	fmt.Fprintln(e.Out)
	printer.Columns(e.Out, "", rows)
	for _, lack := range slices.Sorted(maps.Keys(lacks)) {
		feature, reason, _ := strings.Cut(lack, ": ")
		fmt.Fprintln(e.Out, format.Printable(fmt.Sprintf("No %s on %s: %s", feature, nameSome(lacks[lack]), reason)))
	}
}
