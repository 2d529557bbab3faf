package target

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/snug-dev/snug/aggregator/internal/core/plan"
	"github.com/snug-dev/snug/aggregator/internal/core/policy"
	"github.com/snug-dev/snug/aggregator/internal/core/workload"
	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

func parse[T any](format string, args ...any) (value T) {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &value); err != nil {
		panic(err)
	}
	return value
}

func node(name, labels, memory string) *Node {
	return NodeOf(parse[*corev1.Node]("{metadata: {name: %s, labels: {%s}}, status: {nodeInfo: {kubeletVersion: v1.34.0}, allocatable: {cpu: 8, memory: %s}}}", name, labels, memory))
}

func podOf(r workload.Requirements) *corev1.Pod {
	pod := parse[*corev1.Pod]("{metadata: {namespace: shop, uid: own}, spec: {containers: [{name: app, image: app}]}}")
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: workload.ListOf(r.Requests), Limits: workload.ListOf(r.Limits)}
	return pod
}

// factsOf are those of a new pod of a Deployment in mode auto, which is written one way and advised another.
func factsOf(written, advice workload.Requirements, settings ...string) *Facts {
	layer, _, err := policy.ParseFlags(append([]string{"mode=auto"}, settings...))
	if err != nil {
		panic(err)
	}
	f := &Facts{
		Pod: podOf(written), New: true, Policy: policy.ResolveEach(layer), Install: Install{InPlace: true, Webhook: true},
		Nodes: []*Node{node("a", "", "32Gi")}, Now: time.Date(2026, 3, 27, 12, 0, 0, 0, time.UTC), // a Friday
	}
	f.Workload = workload.FromPod(f.Pod)
	f.Workload.Ref = workload.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	f.Advice.Containers = []annotation.Container{{
		Name: "app", Role: annotation.RoleApp, Requests: advice.Requests, Limits: advice.Limits,
		Template: &annotation.Template{Size: annotation.Size(written), ImageRepositoryHash: report.RepositoryHash("app")},
	}}
	return f
}

// running puts a pod on the first node.
func (f *Facts) running(pod *corev1.Pod) *Facts {
	g := *f
	g.Pod, g.New, g.Node = pod.DeepCopy(), false, f.Nodes[0]
	g.Pod.Spec.NodeName, g.Pod.Status.StartTime = g.Node.Name, &metav1.Time{Time: f.Now}
	return &g
}

func (f *Facts) size() workload.Requirements { return Size(*f).Containers[0].After }

func (f *Facts) killed() *Facts {
	f.Advice.Containers[0].LastOOM = &annotation.OOM{Floor: f.Advice.Containers[0].Requests.Memory}
	return f
}

func said(r Result) string { return fmt.Sprint(r.Status, r.Obstacles) }

func quota(amount, used, hard string) []corev1.ResourceQuota {
	return parse[[]corev1.ResourceQuota]("[{metadata: {name: team}, spec: {hard: {%s: %s}}, status: {used: {%[1]s: %[3]s}}}]", amount, hard, used)
}

var written, less, more = size(500, 128, 256), size(100, 64, 256), size(900, 300, 600)

func TestANewPodAndARunningOneGetTheSameSize(t *testing.T) {
	changed := 0
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		some := func() workload.Requirements {
			request := unit.Bytes(16 + random.IntN(1000))
			r := size(unit.Millicores(10+random.IntN(3000)), request, request*unit.Bytes(random.IntN(3)))
			r.Limits.CPU = r.Requests.CPU * unit.Millicores(random.IntN(3))
			return r
		}
		f := factsOf(some(), some(), pick("limits=keep", "mem-max=512Mi", "resize-max-ratio=2", "decrease-window=Sat", "ignore=true"))
		f.Nodes[0] = node("a", "", pick("2Gi", "32Gi"))
		f.Pod.Spec.Containers[0].Args = strings.Fields(pick("", "java -Xmx200m", "java -XX:MaxRAMPercentage=75"))
		advice := &f.Advice.Containers[0]
		advice.HeapSize, advice.Provisional, advice.SafeLimits.Memory = pick("", "none", "400Mi"), random.IntN(8) == 0, advice.Limits.Memory
		if random.IntN(4) == 0 {
			f.killed()
		}
		if random.IntN(4) == 0 {
			f.Constraints.Targets = []workload.Target{{HPA: "web", Resource: corev1.ResourceName(pick("cpu", "memory")), Percent: 70}}
		}
		if random.IntN(4) == 0 {
			f.Constraints.LimitRanges = parse[[]*corev1.LimitRange]("[{spec: {limits: [{type: Container, min: {cpu: 10m, memory: 16Mi}}]}}]")
		}
		admitted := Size(*f)
		require.Equal(t, admitted.Containers[0].After, f.running(f.Pod).size(), "seed %d", seed)
		if admitted.Changed() {
			changed++
		}
		restoring := f.running(admitted.Pod)
		restoring.Pause, restoring.Advice, restoring.Remembered.Signs = Pause{On: true, Restore: true}, annotation.Recommendation{}, map[string]Signs{"app": {Used: unit.Mi}}
		if back := restoring.size(); len(f.Pod.Spec.Containers[0].Args) == 0 {
			require.Equal(t, admitted.Containers[0].Before, back, "seed %d: there is a way back", seed)
		}
	}
	assert.Greater(t, changed, 1000)
}

func TestWhereTheWebhookDoesNotActNothingIsLoweredOnAutoscaledNodes(t *testing.T) {
	for name, uncover := range map[string]func(*Facts){
		"covered":          nil,
		"no webhook":       func(f *Facts) { f.Install.Webhook = false },
		"kube-system":      func(f *Facts) { f.Workload.Namespace = "kube-system" },
		"snug's own":       func(f *Facts) { f.Pod.Labels = map[string]string{"app.kubernetes.io/name": "snug"} },
		"a refused policy": func(f *Facts) { f.PolicyRefused = true },
	} {
		f, want := factsOf(written, less), less
		if f.Nodes[0] = node("a", "karpenter.sh/nodepool: default", "32Gi"); uncover != nil {
			uncover(f)
			want = written
			assert.Equal(t, OnAutoscaledNodes, Size(*f.running(f.Pod)).Reason, name)
		}
		assert.Equal(t, []workload.Requirements{want, want}, []workload.Requirements{f.size(), f.running(f.Pod).size()}, name)
	}
}

func TestAPersonsDecisionOrANewProgramOutranksTheAdvice(t *testing.T) {
	raised := size(4000, 8192, 8192)
	for name, c := range map[string]struct {
		arrange func(*Facts)
		want    workload.Requirements
	}{
		"only the pod shows the raise": {func(f *Facts) { f.Pod = podOf(raised) }, raised},
		"the advice knows of it":       {func(f *Facts) { f.Advice.Containers[0].RaisedAt = f.Now }, written},
		"another image":                {func(f *Facts) { f.Workload.Containers[0].Repository++ }, written},
		"a template that took the advice is no raise": {func(f *Facts) {
			f.Advice.Containers[0].Requests.CPU, f.Advice.Containers[0].Template.Requests.CPU = 500, 50
		}, size(500, 64, 256)},
	} {
		f := factsOf(written, less)
		c.arrange(f)
		assert.Equal(t, c.want, f.size(), name)
	}
}

func TestARaiseFitsANodeThatThePodMayUse(t *testing.T) {
	f := factsOf(size(500, 6144, 6144), size(500, 7373, 7373)).killed()
	f.Nodes = []*Node{node("small", "pool: a", "4Gi"), node("fits", "pool: a", "7800Mi"), node("closed", "pool: b", "64Gi")}
	f.Pod.Spec.NodeSelector = map[string]string{"pool": "a"}
	f.Daemons = []plan.Daemon{plan.DaemonOf(parse[*appsv1.DaemonSet]("{spec: {template: {spec: {containers: [{resources: {requests: {memory: 600Mi}}}]}}}}"))}
	assert.Equal(t, size(500, 7200, 7200), f.size())
	assert.Contains(t, Size(*f).Pod.Annotations[SizedKey], "7200Mi, which is what node fits holds beside its DaemonSets")

	f.Pod.Spec.Priority = new(int32(1000))
	assert.Equal(t, size(500, 6144, 7200), f.size(), "a larger request might preempt")

	f = factsOf(size(500, 100, 0), size(500, 660, 0))
	f.Workload.Kind, f.Node = "DaemonSet", node("a", "", "3400Mi")
	assert.Equal(t, size(500, 100, 0), f.size(), "the room is not known")
	f.Neighbors = []corev1.Pod{*podOf(size(500, 3000, 0))}
	assert.Equal(t, size(500, 400, 0), f.size())
	assert.Contains(t, said(Size(*f)), "Raise it in the template")
}

func TestARaiseLeavesRoomInQuotas(t *testing.T) {
	f := factsOf(written, more)
	f.Quotas = quota("cpu", "7500m", "10")
	assert.Equal(t, size(500, 300, 600), f.size(), "a new pod would take it past 80%")
	assert.Equal(t, more, f.running(f.Pod).size(), "a running one is counted already")
	f.Quotas = quota("cpu", "7000m", "10")
	assert.Equal(t, more, f.size())
	f.Pod.Spec.Overhead = workload.ListOf(unit.Resources{CPU: 250})
	assert.Equal(t, size(500, 300, 600), f.size(), "overhead counts")
	f.Quotas, f.Install.NoResize = quota("cpu", "0", "100"), true
	assert.Equal(t, size(500, 300, 600), f.size(), "it could not be taken back")

	f = factsOf(written, more).killed()
	f.Quotas = quota("limits.memory", "9Gi", "10Gi")
	other, killed := f.running(f.Pod), f.running(f.Pod)
	killed.Remembered.Signs = map[string]Signs{"app": {RanShort: true}}
	assert.Equal(t, []workload.Requirements{more, more, size(900, 128, 256)}, []workload.Requirements{f.size(), killed.size(), other.size()})
}

func TestRaisesGiveWayButARescueKeepsItsLimit(t *testing.T) {
	f := factsOf(written, more)
	raised := f.running(Size(*f).Pod)
	raised.Remembered.GivesWay = annotation.GivesWay{Amounts: []string{"requests.memory", "limits.memory"}, Until: f.Now.Add(time.Hour)}
	assert.Equal(t, more, raised.size(), "that is only for new pods")
	raised.Remembered.GivesWay.Running = true
	assert.Equal(t, size(900, 128, 256), raised.size())
	raised.Remembered.Signs = map[string]Signs{"app": {Used: 400 * unit.Mi}}
	assert.Equal(t, size(900, 128, 600), raised.size())

	raised.Remembered.Signs, raised.Remembered.GivesWay.Amounts = nil, []string{"requests.memory"}
	raised.Constraints.LimitRanges = parse[[]*corev1.LimitRange]("[{spec: {limits: [{type: Container, maxLimitRequestRatio: {memory: 2}}]}}]")
	assert.Equal(t, size(900, 128, 256), raised.size(), "the limit goes with the request where a ratio binds them")
}

func TestABoost(t *testing.T) {
	starting := func(labels string, settings ...string) *Facts {
		f := factsOf(written, less, settings...)
		f.Nodes[0], f.Advice.Containers[0].StartupCPU = node("a", labels, "32Gi"), 1000
		return f
	}
	const karpenter = "karpenter.sh/nodepool: default"
	boost := size(1000, 64, 256)
	assert.Equal(t, less, starting(karpenter).size())
	assert.Equal(t, boost, starting(karpenter, "startup-boost=true").size())
	assert.Equal(t, less, starting("", "startup-boost=false").size())

	f := starting("")
	f = f.running(Size(*f).Pod)
	f.Remembered.AwaitsTurn, f.Now = true, f.Now.Add(longestBoost-time.Second)
	assert.Equal(t, boost, f.size())
	f.Now = f.Now.Add(time.Second)
	assert.Equal(t, less, f.size(), "it ends though the pod is never ready")
	assert.False(t, Size(*f).Paced)
}

func TestOutsideTheWindowOnlyRaisesAreMade(t *testing.T) {
	f := factsOf(written, size(100, 300, 600), "decrease-window=Mon-Thu 09:00-17:00")
	assert.Equal(t, size(500, 300, 600), f.running(f.Pod).size())
	assert.Equal(t, waiting("nothing is lowered outside the decrease-window", time.Date(2026, 3, 30, 9, 0, 0, 0, time.UTC)), f.Status())
	f.Now = f.Status().Until
	assert.Equal(t, size(100, 300, 600), f.running(f.Pod).size())
	assert.Equal(t, annotation.Acting, f.Status().State)
}

func TestAPodIsNotResizedIntoTheDefaultsOfANewerLimitRange(t *testing.T) {
	f := factsOf(size(500, 512, 0), size(100, 512, 0))
	f.Constraints.LimitRanges = parse[[]*corev1.LimitRange]("[{metadata: {name: late}, spec: {limits: [{type: Container, default: {memory: 600Mi}}]}}]")
	result := Size(*f.running(f.Pod))
	assert.False(t, result.Changed())
	assert.Contains(t, said(result), "LimitRange late")
}

func TestAFullQuotaKeepsOnlyItsOwnAmountFromBeingRestored(t *testing.T) {
	f := factsOf(written, less)
	f = f.running(Size(*f).Pod)
	f.Pause, f.Quotas = Pause{On: true, Restore: true}, quota("memory", "1000Mi", "1064Mi")
	assert.Equal(t, written, f.size())
	f.Quotas = quota("memory", "1001Mi", "1064Mi")
	assert.Equal(t, size(500, 64, 256), f.size())
	assert.Contains(t, said(Size(*f)), "ResourceQuota team has no room")
}

func TestAnInitContainerDoesNotMakeANewPodLarger(t *testing.T) {
	f := factsOf(written, written)
	f.Pod.Spec.InitContainers = parse[[]corev1.Container]("[{name: first, resources: {requests: {cpu: 10m}}}]")
	f.Advice.Containers = append(f.Advice.Containers, annotation.Container{Name: "first", Requests: unit.Resources{CPU: 2000}})
	assert.Equal(t, unit.Millicores(500), f.size().Requests.CPU)
}

func TestAPodThatALimitRangeRefusesIsNotSizedToPass(t *testing.T) {
	f := factsOf(written, more)
	f.Constraints.LimitRanges = parse[[]*corev1.LimitRange]("[{spec: {limits: [{type: Container, min: {memory: 200Mi}}]}}]")
	assert.Equal(t, written, f.size())
	assert.Contains(t, said(Size(*f)), "a LimitRange refuses the pod")
}

func TestOneContainersDecreaseDoesNotHideAnothersRaise(t *testing.T) {
	f := factsOf(written, more)
	f.Pod.Spec.Containers = append(f.Pod.Spec.Containers, podOf(more).Spec.Containers...)
	f.Pod.Spec.Containers[1].Name = "proxy"
	f.Advice.Containers = append(f.Advice.Containers, annotation.Container{Name: "proxy", Requests: written.Requests, Limits: written.Limits})
	assert.Equal(t, workload.Minus(more.Requests, written.Requests), Raise(*f.running(Size(*f).Pod)).Requests)
}

func TestAPodWithNoTemplateKeepsTheLimitThatItWasGiven(t *testing.T) {
	for given, want := range map[workload.Requirements]workload.Requirements{
		size(500, 128, 8192):  size(100, 64, 8192),
		size(500, 8192, 8192): size(100, 8192, 8192),
	} {
		f := factsOf(given, less)
		f.Workload, f.Advice.Containers[0].Template = &workload.Workload{Ref: workload.GroupRef("shop", "builds")}, nil
		assert.Equal(t, want, f.size())
	}
}

func TestAPodOfAnEarlierTemplateIsNotRaisedToTheNewOne(t *testing.T) {
	f := factsOf(more, more)
	f.Advice.Containers[0].RaisedAt, f.Pod = f.Now, podOf(written)
	old := f.running(f.Pod)
	old.MadeFrom = workload.FromPod(f.Pod)
	assert.Equal(t, []workload.Requirements{written, written}, []workload.Requirements{f.size(), old.size()})
	assert.Equal(t, size(500, 300, 600), old.killed().size(), "it is rescued all the same")
}

func TestNoOtherRequestRisesWhileOneGivesWay(t *testing.T) {
	f := factsOf(written, more).running(podOf(written))
	f.Remembered.GivesWay = annotation.GivesWay{Amounts: []string{"requests.cpu"}, Running: true, Until: f.Now.Add(time.Hour)}
	assert.Equal(t, size(500, 128, 600), f.size())
}

func TestContainersGoBackAsFarAsTheirQuotaHoldsThemTogether(t *testing.T) {
	f := factsOf(written, less)
	f.Pod.Spec.Containers = append(f.Pod.Spec.Containers, podOf(written).Spec.Containers...)
	f.Pod.Spec.Containers[1].Name = "proxy"
	f.Advice.Containers = append(f.Advice.Containers, annotation.Container{Name: "proxy", Requests: less.Requests, Limits: less.Limits})
	f = f.running(Size(*f).Pod)
	f.Pause, f.Quotas = Pause{On: true, Restore: true}, quota("memory", "1000Mi", "1100Mi")
	assert.Equal(t, []workload.Requirements{written, size(500, 64, 256)}, []workload.Requirements{f.size(), Size(*f).Containers[1].After})
}

func TestALimitRangeDoesNotPushAResizePastTheNodesRoom(t *testing.T) {
	f := factsOf(size(500, 128, 1024), size(100, 200, 1024))
	f.Nodes[0] = node("a", "", "1Gi")
	f.Constraints.LimitRanges = parse[[]*corev1.LimitRange]("[{spec: {limits: [{type: Container, min: {memory: 400Mi}}]}}]")
	f = f.running(f.Pod)
	f.Neighbors = []corev1.Pod{}
	assert.Equal(t, size(100, 400, 1024), f.size())
	f.Neighbors = []corev1.Pod{{Spec: podOf(size(100, 800, 0)).Spec}}
	assert.False(t, Size(*f).Changed())
	assert.Contains(t, said(Size(*f)), "node a has no room")
}
