// Package podgroup names the group of a pod that has no lasting owner, from its labels and annotations. The agent, the
// aggregator, the webhook and the command line all go by it.
package podgroup

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Label pools the pods that have the same value, and is stronger than any tool's marks.
const Label = "snug.dev/group"

// NameKey stands for the object's own name among the keys of marks.
const NameKey = ""

// A rule tells one tool's pods.
type rule struct {
	// tool begins the names of its groups, and the values of the keys follow.
	tool string
	keys []key
	// needs is a further mark that the pods have.
	needs string
}

// A key is a label's, or else an annotation's.
type key struct {
	name string
	// lasting takes out of a value what differs from run to run.
	lasting func(value string, marks Marks) string
}

func plain(name string) key {
	return key{name, func(v string, _ Marks) string { return withoutIDs(v) }}
}

// generated is for the name of an object that may be made anew for each run.
func generated(name string) key {
	return key{name, func(v string, _ Marks) string { return withoutSuffix(withoutIDs(v)) }}
}

const argoWorkflow = "workflows.argoproj.io/workflow"

// argoTemplate is in no label. A pod is named WORKFLOW-TEMPLATE-HASH, or as its workflow if that has no other step.
var argoTemplate = key{NameKey, func(pod string, marks Marks) string {
	step := strings.TrimPrefix(pod, marks(argoWorkflow))
	return step[:max(strings.LastIndexByte(step, '-'), 0)]
}}

// tools has the first rule that fits first.
var tools = []rule{
	{"airflow-pod", []key{plain("dag_id"), plain("task_id")}, "kubernetes_pod_operator"},
	{"airflow", []key{plain("dag_id"), plain("task_id")}, ""},
	{"spark", []key{plain("sparkoperator.k8s.io/scheduled-app-name"), plain("spark-role")}, ""},
	{"spark", []key{generated("sparkoperator.k8s.io/app-name"), plain("spark-role")}, ""},
	{"spark", []key{generated("spark-app-name"), plain("spark-role")}, ""},
	{"argo", []key{generated(argoWorkflow), argoTemplate}, ""},
	{"tekton", []key{generated("tekton.dev/pipeline"), plain("tekton.dev/pipelineTask")}, ""},
	{"tekton", []key{generated("tekton.dev/task")}, ""},
	{"tekton", []key{generated("tekton.dev/taskRun")}, ""},
	{"github", []key{plain("actions.github.com/scale-set-name")}, "actions-ephemeral-runner"},
	{"github", []key{plain("runner-deployment-name")}, ""},
	{"gitlab", []key{plain("project.runner.gitlab.com/name"), plain("job.runner.gitlab.com/name")}, ""},
	{"gitlab", []key{{"project.runner.gitlab.com/id", func(id string, _ Marks) string { return id }}, plain("job.runner.gitlab.com/name")}, ""},
	{"keda", []key{plain("scaledjob.keda.sh/name")}, ""},
	{"helm", []key{generated(NameKey)}, "helm.sh/hook"},
}

var setIn = map[string]string{
	"airflow-pod": "the container_resources of the task's KubernetesPodOperator",
	"airflow":     "the pod_override in the task's executor_config",
	"spark":       "spark.kubernetes.ROLE.request.cores, spark.ROLE.memory and spark.ROLE.memoryOverhead, or the SparkApplication's driver and executor",
	"argo":        "the resources of the template's container or script, or its podSpecPatch",
	"tekton":      "the computeResources of the Task's steps, or of the run's taskRunSpecs",
	"github":      "the pod template of the runner scale set or the RunnerDeployment",
	"gitlab":      "the job's variables KUBERNETES_CPU_REQUEST, KUBERNETES_MEMORY_REQUEST and KUBERNETES_MEMORY_LIMIT, or the runner's config.toml",
	"keda":        "the ScaledJob's jobTargetRef.template",
	"helm":        "the chart's values for that hook",
}

// SetIn says, for people, where the tool that makes a group's pods takes their resources.
func SetIn(group string) string {
	if tool, _, marked := strings.Cut(group, "."); marked && setIn[tool] != "" {
		return setIn[tool]
	}
	return "whatever makes its pods"
}

// Marks gives the value of a label, or else of an annotation, or for NameKey the object's name.
type Marks func(key string) string

// MarksOf reads an object.
func MarksOf(object metav1.Object) Marks {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	return func(key string) string {
		switch {
		case key == NameKey && object.GetName() == "": // at admission
			return object.GetGenerateName()
		case key == NameKey:
			return object.GetName()
		case labels[key] != "":
			return labels[key]
		}
		return annotations[key]
	}
}

// Rules are a user's own, which go before those for the known tools. The zero value has none. It is a flag's value.
type Rules struct{ own []rule }

// Name is that of the group, or "" if the marks make none.
func (r Rules) Name(marks Marks) string {
	if name := Clean(marks(Label)); name != "" {
		return name
	}
	for _, rules := range [][]rule{r.own, tools} {
		for _, rule := range rules {
			if name := rule.name(marks); name != "" {
				return name
			}
		}
	}
	return ""
}

func (r rule) name(marks Marks) string {
	if r.needs != "" && marks(r.needs) == "" || slices.ContainsFunc(r.keys, func(k key) bool { return marks(k.name) == "" }) {
		return ""
	}
	name := r.tool
	for _, k := range r.keys {
		name += "." + k.lasting(marks(k.name), marks)
	}
	return Clean(name)
}

// Keys are all that the rules read.
func (r Rules) Keys() []string {
	keys := []string{Label}
	for _, rule := range slices.Concat(r.own, tools) {
		for _, k := range rule.keys {
			keys = append(keys, k.name)
		}
		keys = append(keys, rule.needs)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return key == NameKey })
}

// FlagUsage is the help for a flag whose value is Rules.
const FlagUsage = "pool pods with no lasting owner by these labels or annotations, as `NAME=KEY,KEY`; may be repeated"

// Set adds a rule that is written as NAME=KEY,KEY.
func (r *Rules) Set(text string) error {
	tool, keys, _ := strings.Cut(text, "=")
	if len(validation.IsDNS1123Label(tool)) > 0 {
		return fmt.Errorf("%q is no name of lower-case letters, digits and '-': write the rule as NAME=KEY,KEY", tool)
	}
	added := rule{tool: tool}
	for name := range strings.SplitSeq(keys, ",") {
		if len(validation.IsQualifiedName(name)) > 0 {
			return fmt.Errorf("%q is no key of a label or an annotation: write the rule as NAME=KEY,KEY", name)
		}
		added.keys = append(added.keys, plain(name))
	}
	r.own = append(r.own, added)
	return nil
}

func (r *Rules) String() string { return "" }

// Type implements pflag.Value.
func (r *Rules) Type() string { return "rule" }
