package promimport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is what is checked before any usage is read.

const (
	cpuMetric        = "container_cpu_usage_seconds_total"
	workingSetMetric = "container_memory_working_set_bytes"
	// realContainers leaves out the cgroups of whole pods and of their sandboxes.
	realContainers = `container!="",container!="POD"`
)

// clusterLabels are the usual names of a label that tells clusters apart.
var clusterLabels = []string{"cluster", "cluster_name", "cluster_id", "clusterName", "k8s_cluster", "k8s_cluster_name", "kubernetes_cluster"}

// matchersOf turns each NAME=VALUE into PromQL. A value may come in quotes, as PromQL has it.
func matchersOf(match []string) (matchers []string, err error) {
	for _, text := range match {
		name, value, found := strings.Cut(text, "=")
		if !found || !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(value, "~") {
			return nil, fmt.Errorf("--match %q is not LABEL=VALUE", text)
		}
		matchers = append(matchers, name+"="+strconv.Quote(strings.Trim(value, `"`)))
	}
	return matchers, nil
}

func (r *run) selector(metric string, more ...string) string {
	return metric + "{" + strings.Join(slices.Concat(r.matchers, more), ",") + "}"
}

// survey returns the namespaces with usage, once it is sure that the series are those of this one cluster.
func (r *run) survey(ctx context.Context) (namespaces []string, err error) {
	narrow := []string{realContainers}
	if r.Namespace != "" {
		narrow = append(narrow, "namespace="+strconv.Quote(r.Namespace))
	}
	for _, selector := range []string{r.selector(cpuMetric, narrow...), r.selector(workingSetMetric, narrow...)} {
		if namespaces, err = r.Prometheus.labelValues(ctx, "namespace", selector, r.span); err != nil {
			return nil, err
		}
		if len(namespaces) == 0 {
			return nil, fmt.Errorf("it has no series %s since %s: %s", selector, r.span.from.Format(time.RFC3339), r.mendEmpty())
		}
	}
	if r.Namespace != "" { // some servers pay no heed to a selector there
		namespaces = []string{r.Namespace}
	}
	for _, label := range clusterLabels {
		if slices.ContainsFunc(r.matchers, func(m string) bool { return strings.HasPrefix(m, label+"=") }) {
			continue
		}
		values, err := r.Prometheus.labelValues(ctx, label, r.selector(workingSetMetric, narrow...), r.span)
		if err != nil {
			return nil, err
		}
		if len(values) > 1 {
			return nil, severalClusters(label, values)
		}
	}
	return namespaces, r.checkCluster(ctx)
}

func (r *run) mendEmpty() string {
	switch {
	case len(r.Match) > 0:
		return "check --match"
	case r.Namespace != "":
		return "check --namespace, and that it scrapes the kubelets' cAdvisor"
	}
	return "check --since, that --url or --service names one that scrapes the kubelets' cAdvisor, and any tenant in --header"
}

func severalClusters(label string, values []string) error {
	return fmt.Errorf("it holds several clusters, whose label %s is %.200s: choose this one, as in --match %s=%s",
		label, strings.Join(values, ", "), label, values[0])
}

// checkCluster tells clusters apart by when their kube-system was made, whatever their labels are called.
func (r *run) checkCluster(ctx context.Context) error {
	series, err := r.Prometheus.instant(ctx, r.selector("kube_namespace_created", `namespace="kube-system"`), r.Now)
	if err != nil || len(series) == 0 {
		return err
	}
	var ours int64
	if object, err := r.Cluster.Typed.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err == nil {
		ours = object.CreationTimestamp.Unix()
	}
	created := func(s *model.SampleStream) int64 { return int64(s.Values[0].Value) }
	one := series[max(slices.IndexFunc(series, func(s *model.SampleStream) bool { return created(s) == ours }), 0)]
	if i := slices.IndexFunc(series, func(s *model.SampleStream) bool { return created(s) != created(one) }); i >= 0 {
		label := distinguishing(one.Metric, series[i].Metric)
		return severalClusters(string(label), []string{string(one.Metric[label]), string(series[i].Metric[label])})
	}
	if ours != 0 && created(one) != ours && !r.OtherCluster {
		return fmt.Errorf("its series are of another cluster, whose kube-system was made on %s and not on %s: "+
			"check --context and --match, or import them all the same with --other-cluster",
			time.Unix(created(one), 0).UTC().Format(time.RFC3339), time.Unix(ours, 0).UTC().Format(time.RFC3339))
	}
	return nil
}

// distinguishing names a label in which two series differ, and if it can, none that only names the target of a scrape.
func distinguishing(a, b model.Metric) (found model.LabelName) {
	for _, label := range slices.Sorted(maps.Keys(model.LabelSet(a).Merge(model.LabelSet(b)))) {
		if a[label] == b[label] {
			continue
		}
		if !slices.Contains([]model.LabelName{"instance", "job", "pod", "node", "service", "endpoint", "container", "uid"}, label) {
			return label
		}
		found = cmp.Or(found, label)
	}
	return found
}
