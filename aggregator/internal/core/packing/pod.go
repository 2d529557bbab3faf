package packing

import (
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// What the scheduler counts, for scores only, for a container that requests nothing.
var assumedRequests = corev1.ResourceList{
	corev1.ResourceCPU:    resource.MustParse("100m"),
	corev1.ResourceMemory: resource.MustParse("200Mi"),
}

// Advice holds recommended requests by container name. A resource left out keeps its request.
type Advice map[string]corev1.ResourceList

type pod struct {
	objectName
	id          int
	node        *node
	labels      workload.LabelSet
	current     *demand
	recommended *demand
	ports       []hostPort
	volumes     []*volume
	nodeRules   *nodeRules
	peerRules   *peerRules
	keep        string // why it cannot move, if so; completes "pod NAME ..."
	// A resident pod (DaemonSet, static or terminating) never moves, and ends with its node.
	resident    bool
	terminating bool
}

// demand is what a pod takes of a node.
type demand struct {
	requests vector
	scored   [2]int64 // CPU and memory, with assumedRequests
}

type hostPort struct {
	ip       string // empty for every address
	protocol corev1.Protocol
	port     int32
}

func (a hostPort) conflicts(b hostPort) bool {
	return a.port == b.port && a.protocol == b.protocol && (a.ip == b.ip || a.ip == "" || b.ip == "")
}

// AddPod adds a pod, with the advice for it if there is any. Pods that hold no place on a node are left out.
func (c *Cluster) AddPod(p *corev1.Pod, advice Advice) {
	n := c.nodeByName[p.Spec.NodeName]
	if n == nil || p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
		return
	}
	added := &pod{
		objectName:  objectName{unique.Make(p.Namespace).Value(), p.Name},
		id:          len(c.pods),
		node:        n,
		labels:      workload.NewLabelSet(p.Labels),
		ports:       hostPorts(p),
		terminating: p.DeletionTimestamp != nil,
	}
	added.resident = added.terminating || belongsToNode(p)
	c.pods = append(c.pods, added)

	var volumesKeep string
	added.volumes, volumesKeep = c.volumesOf(p)
	added.current = c.demandOf(p, added.volumes)
	added.recommended = added.current
	if len(advice) > 0 {
		added.recommended = c.demandOf(withAdvice(p, advice), added.volumes)
	}
	added.peerRules = c.peerRulesOf(p)
	if added.resident {
		return
	}
	added.nodeRules = c.nodeRulesOf(p)
	for _, why := range []string{whyPinned(p), c.whyNotEvictable(p), volumesKeep, added.peerRules.invalid} {
		if why != "" {
			added.keep = why
			return
		}
	}
}

func belongsToNode(p *corev1.Pod) bool {
	if _, static := p.Annotations[corev1.MirrorPodAnnotationKey]; static {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func whyPinned(p *corev1.Pod) string {
	switch scheduler := p.Spec.SchedulerName; {
	case metav1.GetControllerOfNoCopy(p) == nil:
		return "has no owner to start it again"
	case p.Annotations[safeToEvict] == "false":
		return "has the annotation " + safeToEvict + "=false"
	case p.Annotations[doNotDisrupt] == "true":
		return "has the annotation " + doNotDisrupt
	case scheduler != "" && scheduler != corev1.DefaultSchedulerName:
		return "is placed by the scheduler " + scheduler + ", whose rules snug cannot judge"
	case len(p.Spec.ResourceClaims) > 0:
		return "claims devices, which snug cannot judge"
	case p.Spec.SchedulingGroup != nil:
		return "is scheduled with a group, which snug cannot judge"
	}
	return ""
}

func (c *Cluster) demandOf(p *corev1.Pod, volumes []*volume) *demand {
	// While a pod is being resized, the scheduler counts the greater of the old and new requests.
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
	requests := c.resources.vector(resourcehelper.PodRequests(p, options)).plus(podCount, 1)
	for _, v := range volumes {
		if v.driver != "" {
			requests = requests.plus(c.resources.attachments(v.driver), 1)
		}
	}
	d := &demand{requests: requests, scored: [2]int64{requests[cpu], requests[memory]}}
	if slices.ContainsFunc(p.Spec.Containers, lacksRequest) || slices.ContainsFunc(p.Spec.InitContainers, lacksRequest) {
		options.NonMissingContainerRequests = assumedRequests
		assumed := resourcehelper.PodRequests(p, options)
		d.scored = [2]int64{assumed.Cpu().MilliValue(), assumed.Memory().Value()}
	}
	return d
}

func lacksRequest(c corev1.Container) bool {
	return c.Resources.Requests.Cpu().IsZero() || c.Resources.Requests.Memory().IsZero()
}

// withAdvice returns the pod as it would be created once the advice is applied.
func withAdvice(p *corev1.Pod, advice Advice) *corev1.Pod {
	advised := func(containers []corev1.Container) []corev1.Container {
		containers = slices.Clone(containers)
		for i, c := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, c.Resources.Requests)
			maps.Copy(requests, advice[c.Name])
			containers[i].Resources.Requests = requests
		}
		return containers
	}
	spec := p.Spec
	spec.Containers, spec.InitContainers = advised(spec.Containers), advised(spec.InitContainers)
	return &corev1.Pod{Spec: spec}
}

func hostPorts(p *corev1.Pod) []hostPort {
	var ports []hostPort
	add := func(c *corev1.Container) {
		for _, port := range c.Ports {
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if port.HostPort > 0 {
				ports = append(ports, hostPort{port.HostIP, port.Protocol, port.HostPort})
			}
		}
	}
	for i := range p.Spec.Containers {
		add(&p.Spec.Containers[i])
	}
	for i := range p.Spec.InitContainers {
		if c := &p.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return ports
}
