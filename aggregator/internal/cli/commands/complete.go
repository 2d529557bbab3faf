package commands

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Completion stays silent about failures, since it runs in the middle of the user's typing.

func (e *env) completeFlags(root *cobra.Command) {
	namespaces := func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return startingWith(typed, "", e.objectNames(cmd, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, ""))
	}
	contexts := func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := e.flags.ToRawKubeConfigLoader().RawConfig()
		return startingWith(typed, "", slices.Sorted(maps.Keys(config.Contexts)))
	}
	for flag, complete := range map[string]cobra.CompletionFunc{"namespace": namespaces, "aggregator-namespace": namespaces, "context": contexts} {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete))
	}
}

func (e *env) completeWorkloads(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	resource, _, slash := strings.Cut(typed, "/")
	prefix := resource + "/"
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		resource, prefix = args[0], ""
	} else if !slash {
		var kinds []string
		for kind := range workload.BuiltIn {
			kinds = append(kinds, strings.ToLower(kind.Kind)+"/")
		}
		slices.Sort(kinds)
		kinds, directive := startingWith(typed, "", kinds)
		return kinds, directive | cobra.ShellCompDirectiveNoSpace
	}
	kind, err := e.kindOf(resource)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	mapper, _ := e.flags.ToRESTMapper() // kindOf has just used it
	mapping, err := mapper.RESTMapping(kind)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	namespace, _ := e.namespace()
	return startingWith(typed, prefix, e.objectNames(cmd, mapping.Resource, namespace))
}

func (e *env) objectNames(cmd *cobra.Command, resource schema.GroupVersionResource, namespace string) (names []string) {
	config, err := e.config()
	if err != nil {
		return nil
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil
	}
	list, err := client.Resource(resource).Namespace(namespace).List(cmd.Context(), metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names
}

func startingWith(typed, prefix string, names []string) (matches []string, _ cobra.ShellCompDirective) {
	for _, name := range names {
		if strings.HasPrefix(prefix+name, typed) {
			matches = append(matches, prefix+name)
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}
