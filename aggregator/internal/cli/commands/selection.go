package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/aggregator/internal/service/workloads"
	"github.com/snug-dev/snug/pkg/podgroup"
)

// selection is the workloads that a command line names, in kubectl's forms: TYPE/NAME..., TYPE NAME... or TYPE,TYPE.
type selection struct {
	allNamespaces bool
	query         workloads.Query
	// named are the objects named one by one. They may be pods, which stand for their workloads.
	named []workload.Ref
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Take workloads from every namespace")
	cmd.Flags().StringVarP(&s.query.Selector, "selector", "l", "", "Label selector, such as team=shop,tier!=db")
}

func (s *selection) parse(env *env, args []string) (err error) {
	if _, err := labels.Parse(s.query.Selector); err != nil {
		return fmt.Errorf("read the selector: %w", err)
	}
	if !s.allNamespaces {
		if s.query.Namespace, err = env.namespace(); err != nil {
			return err
		}
	}
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		if args, err = s.parseTypes(env, args[0], args[1:]); err != nil {
			return err
		}
	}
	for _, arg := range args {
		resource, name, _ := strings.Cut(arg, "/")
		if resource == "" || name == "" || strings.Contains(name, "/") {
			return fmt.Errorf("%q is not of the form TYPE/NAME, such as deploy/web", arg)
		}
		kind, err := env.kindOf(resource)
		if err != nil {
			return err
		}
		if kind == workload.GroupKind.GroupKind() {
			name = podgroup.Clean(name)
		}
		s.named = append(s.named, workload.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: s.query.Namespace, Name: name})
	}
	switch {
	case len(s.named) > 0 && s.allNamespaces:
		return errors.New("a workload cannot be named across all namespaces: use -n")
	case len(s.named) > 0 && s.query.Selector != "":
		return errors.New("give names or a selector, not both")
	}
	return nil
}

// parseTypes keeps a list of types that stands alone, and spells out one with names after it as TYPE/NAME.
func (s *selection) parseTypes(env *env, types string, names []string) (args []string, err error) {
	for resource := range strings.SplitSeq(types, ",") {
		for _, name := range names {
			args = append(args, resource+"/"+name)
		}
		if len(names) > 0 {
			continue
		}
		kind, err := env.kindOf(resource)
		if err != nil {
			return nil, err
		}
		if _, builtIn := workload.BuiltIn[kind]; !builtIn && slices.Contains([]string{"", "apps", "batch"}, kind.Group) {
			return nil, fmt.Errorf("a %s is not a workload; name one, as in pod/NAME, to get its owner", kind.Kind)
		}
		if !slices.Contains(s.query.Kinds, kind) {
			s.query.Kinds = append(s.query.Kinds, kind)
		}
	}
	return args, nil
}

func (e *env) kindOf(resource string) (schema.GroupKind, error) {
	if slices.Contains([]string{"group", "groups"}, strings.TrimSuffix(strings.ToLower(resource), "."+workload.GroupKind.Group)) {
		return workload.GroupKind.GroupKind(), nil
	}
	mapper, err := e.flags.ToRESTMapper()
	if err != nil {
		return schema.GroupKind{}, err
	}
	versioned, unversioned := schema.ParseResourceArg(strings.ToLower(resource))
	if versioned != nil {
		if kind, err := mapper.KindFor(*versioned); err == nil {
			return kind.GroupKind(), nil
		}
	}
	kind, err := mapper.KindFor(unversioned.WithVersion(""))
	if meta.IsNoMatchError(err) || resource == "" {
		err = fmt.Errorf("the server doesn't have a resource type %q: name a workload as TYPE/NAME, such as deploy/web", resource)
	}
	return kind.GroupKind(), err
}

// items reads the selected workloads. Named ones that fail are reported, and give errReported beside the others.
func (s *selection) items(ctx context.Context, env *env, client *workloads.Client) ([]workloads.Item, error) {
	if len(s.named) == 0 {
		listing, err := client.List(ctx, s.query)
		env.printWarnings(listing.Warnings)
		return listing.Items, err
	}
	var items []workloads.Item
	var failed error
	reader := client.Reader()
	for _, ref := range s.named {
		var item workloads.Item
		owner, err := client.Owner(ctx, ref)
		if err == nil {
			item, err = reader.Get(ctx, owner)
		}
		if err != nil {
			env.printError(err)
			failed = errReported
		} else if !slices.ContainsFunc(items, func(other workloads.Item) bool { return other.Ref == item.Ref }) {
			items = append(items, item)
		}
	}
	return items, failed
}

// isWhole says that it is all the workloads of a namespace, or of the cluster.
func (s *selection) isWhole() bool {
	return len(s.named) == 0 && s.query.Selector == "" && len(s.query.Kinds) == 0
}

// collectLessOften is for commands that list a whole cluster. Most of a list stays in use, so collecting frees little.
func collectLessOften() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
}

// name is a workload as the user would type it, with its namespace where there are several.
func (s *selection) name(ref workload.Ref) string { return workloadName(ref, s.allNamespaces) }

func workloadName(ref workload.Ref, withNamespace bool) string {
	if withNamespace {
		return workloads.Name(ref) + " in " + ref.Namespace
	}
	return workloads.Name(ref)
}

func (s *selection) printNoneFound(env *env) {
	if s.allNamespaces {
		fmt.Fprintln(env.ErrOut, "No workloads found.")
	} else {
		fmt.Fprintf(env.ErrOut, "No workloads found in %s namespace.\n", s.query.Namespace)
	}
}
