package packing

import (
	"fmt"
	"iter"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// variedNodes are of two sizes, in three zones. A tenth have GPUs and a taint.
func variedNodes(count int) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		n := aNode(fmt.Sprintf("node-%04d", i))
		n.Labels["zone"], n.Labels["pool"] = fmt.Sprint("z", i%3), fmt.Sprint("p", i%2)
		n.Status.Allocatable = list([]string{"cpu=16,memory=64Gi,pods=110", "cpu=32,memory=96Gi,pods=110"}[i%2])
		if i%10 == 9 {
			n.Status.Allocatable["nvidia.com/gpu"] = resource.MustParse("8")
			n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		}
		n.Status.Capacity = n.Status.Allocatable
		nodes[i] = n
	}
	return nodes
}

// variedPods yields workloads of five replicas on average, of which about half have a rule. The pods
// fill about half of the nodes, and each is on a node that its selector and tolerations allow.
func variedPods(seed uint64, nodes []*corev1.Node, count int) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		scale := 30 * float64(len(nodes)) / float64(count)
		for made, w := 0, 0; made < count; w++ {
			size := scale * (0.1 + 2.7*random.Float64()*random.Float64()*random.Float64()) * 0.8
			app := fmt.Sprint("w", w)
			template := aPod(app, "", fmt.Sprintf("cpu=%dm,memory=%dMi", int(size*1000), int(size*(1000+3000*random.Float64()))))
			allowed := addRule(random, template, w)
			for replica := range min(1+random.IntN(9), count-made) {
				p := template.DeepCopy()
				p.Name = fmt.Sprintf("%s-%d", app, replica)
				i := random.IntN(len(nodes))
				for !allowed(nodes[i]) {
					i = (i + 1) % len(nodes)
				}
				p.Spec.NodeName = nodes[i].Name
				if made++; !yield(p) {
					return
				}
			}
		}
	}
}

func addRule(random *rand.Rand, p *corev1.Pod, workload int) (allowed func(*corev1.Node) bool) {
	own := &metav1.LabelSelector{MatchLabels: p.Labels}
	container := &p.Spec.Containers[0]
	switch n := random.IntN(100); {
	case n < 15:
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: "host"}}}}
	case n < 30:
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: []string{"zone", "host"}[n%2], WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own}}
	case n < 35:
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: "zone"}}}}
	case n < 38:
		port := int32(1024 + workload%50)
		container.Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolTCP}}
	case n < 48:
		p.Spec.NodeSelector = map[string]string{"pool": "p1"}
		return func(n *corev1.Node) bool { return n.Labels["pool"] == "p1" && n.Spec.Taints == nil }
	case n < 49:
		container.Resources.Limits = list("nvidia.com/gpu=1")
		container.Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
		p.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
		return func(n *corev1.Node) bool { return n.Spec.Taints != nil }
	}
	return func(n *corev1.Node) bool { return n.Spec.Taints == nil }
}
