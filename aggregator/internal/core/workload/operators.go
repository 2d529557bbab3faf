package workload

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	cloudNativePG = "postgresql.cnpg.io"
	strimzi       = "kafka.strimzi.io"
	monitoring    = "monitoring.coreos.com"
	elastic       = "*.k8s.elastic.co"

	nodeSet     = "spec.nodeSets[name=NODESET]"
	ownEntry    = "containers[name=CONTAINER].resources"
	podTemplate = ".podTemplate.spec." + ownEntry
)

// operatorFields has the patterns of group, kinds and container, and their field. A field that overrides another comes before it.
var operatorFields = []struct {
	group, kinds, container string
	Field
}{
	{cloudNativePG, "Cluster", "postgres", Field{Path: "spec.resources"}},
	{cloudNativePG, "Pooler", "pgbouncer", Field{Path: "spec.template.spec." + ownEntry}},
	{cloudNativePG, "Cluster Pooler", "bootstrap-controller", Field{}},

	{strimzi, "KafkaNodePool", "kafka", Field{Path: "spec.resources"}},
	{strimzi, "Kafka", "kafka", Field{Path: "spec.kafka.resources"}},
	{strimzi, "Kafka", "zookeeper", Field{Path: "spec.zookeeper.resources"}},
	{strimzi, "Kafka", "topic-operator", Field{Path: "spec.entityOperator.topicOperator.resources"}},
	{strimzi, "Kafka", "user-operator", Field{Path: "spec.entityOperator.userOperator.resources"}},
	{strimzi, "Kafka", "cruise-control", Field{Path: "spec.cruiseControl.resources"}},
	{strimzi, "Kafka", "*-kafka-exporter", Field{Path: "spec.kafkaExporter.resources"}},
	{strimzi, "KafkaConnect", "*-connect", Field{Path: "spec.resources"}},
	{strimzi, "KafkaMirrorMaker2", "*-mirrormaker2", Field{Path: "spec.resources"}},
	{strimzi, "KafkaBridge", "*-bridge", Field{Path: "spec.resources"}},
	{strimzi, "*", "kafka-init", Field{}},

	{monitoring, "*", "*", Field{Path: "spec." + ownEntry, IfSet: true}},
	{monitoring, "*", "*", Field{Path: "spec.initContainers[name=CONTAINER].resources", IfSet: true}},
	{monitoring, "Prometheus PrometheusAgent", "prometheus", Field{Path: "spec.resources"}},
	{monitoring, "Prometheus", "thanos-sidecar", Field{Path: "spec.thanos.resources"}},
	{monitoring, "Alertmanager", "alertmanager", Field{Path: "spec.resources"}},
	{monitoring, "ThanosRuler", "thanos-ruler", Field{Path: "spec.resources"}},

	{elastic, "Elasticsearch", "elasticsearch", Field{Path: nodeSet + ".resources", IfSet: true}},
	{elastic, "Elasticsearch", "elasticsearch", Field{Path: nodeSet + podTemplate}},
	{elastic, "Elasticsearch", "*", Field{Path: nodeSet + podTemplate, IfSet: true}},
	{elastic, "Kibana", "kibana", Field{Path: "spec.resources", IfSet: true}},
	{elastic, "Kibana", "kibana", Field{Path: "spec" + podTemplate}},
	{elastic, "ApmServer", "apm-server", Field{Path: "spec.resources", IfSet: true}},
	{elastic, "ApmServer", "apm-server", Field{Path: "spec" + podTemplate}},
	{elastic, "Logstash", "logstash", Field{Path: "spec.resources", IfSet: true}},
	{elastic, "Logstash", "logstash", Field{Path: "spec" + podTemplate}},
	{elastic, "Agent", "agent", Field{Path: "spec.resources", IfSet: true}},
	{elastic, "Agent", "agent", Field{Path: "spec.KIND" + podTemplate}},
	{elastic, "Beat", "*beat", Field{Path: "spec.resources", IfSet: true}},
	{elastic, "Beat", "*beat", Field{Path: "spec.KIND" + podTemplate}},
	{elastic, "*", "elastic-internal-*", Field{}},
}

// A Field is where a custom resource has a container's requests and limits.
type Field struct {
	// Path is such as spec.nodeSets[name=hot].resources. It is empty for an init container that gets the main one's size.
	Path string
	// IfSet says that the field counts only where the resource has it already.
	IfSet bool
}

// FieldsOf returns the fields of a custom resource that can size a container of a workload. The first that counts decides.
func FieldsOf(resource, workload Ref, container string) []Field {
	matches := func(patterns, name string) bool {
		return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
			matched, _ := path.Match(pattern, name) // the patterns are the table's
			return matched
		})
	}
	names := strings.NewReplacer("CONTAINER", container, "NODESET", strings.TrimPrefix(workload.Name, resource.Name+"-es-"),
		"KIND", strings.ToLower(workload.Kind[:1])+workload.Kind[1:])
	var fields []Field
	for _, row := range operatorFields {
		if matches(row.group, resource.Group) && matches(row.kinds, resource.Kind) && matches(row.container, container) {
			fields = append(fields, Field{Path: names.Replace(row.Path), IfSet: row.IfSet})
		}
	}
	return fields
}

// MakerOf returns the owner that an object is made from, or nil. Many operators do not mark their reference as the controller's.
func MakerOf(object metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if all := object.GetOwnerReferences(); owner == nil && len(all) > 0 {
		return &all[0]
	}
	return owner
}
