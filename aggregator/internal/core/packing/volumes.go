package packing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
)

// volume is where a PersistentVolume can be reached from.
type volume struct {
	name     string
	driver   string // its CSI driver, if any
	hostOnly bool   // a directory of whichever node first ran the pod
	affinity *nodeaffinity.LazyErrorNodeSelector
	zones    []zoneLabel
}

// zoneLabel is how volumes older than node affinity name their zones.
type zoneLabel struct {
	key, oldKey string
	values      []string
}

type claim struct {
	volume    string
	shareable bool // between nodes
	users     int
}

// AddVolume adds a PersistentVolume.
func (c *Cluster) AddVolume(pv *corev1.PersistentVolume) {
	v := &volume{name: pv.Name}
	if pv.Spec.CSI != nil {
		v.driver = pv.Spec.CSI.Driver
	}
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		v.affinity = nodeaffinity.NewLazyErrorNodeSelector(a.Required)
	}
	v.hostOnly = pv.Spec.HostPath != nil && v.affinity == nil
	for _, zone := range []zoneLabel{
		{key: corev1.LabelTopologyZone, oldKey: corev1.LabelFailureDomainBetaZone},
		{key: corev1.LabelTopologyRegion, oldKey: corev1.LabelFailureDomainBetaRegion},
	} {
		if value, ok := zone.in(pv.Labels); ok {
			zone.values = strings.Split(value, "__")
			v.zones = append(v.zones, zone)
		}
	}
	c.volumes[pv.Name] = v
}

// AddClaim adds a PersistentVolumeClaim.
func (c *Cluster) AddClaim(pvc *corev1.PersistentVolumeClaim) {
	modes := pvc.Spec.AccessModes
	c.claims[objectName{pvc.Namespace, pvc.Name}] = &claim{
		volume:    pvc.Spec.VolumeName,
		shareable: slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany),
	}
}

func (z zoneLabel) in(labels map[string]string) (string, bool) {
	if value, ok := labels[z.key]; ok {
		return value, true
	}
	value, ok := labels[z.oldKey]
	return value, ok
}

func (v *volume) reachableFrom(n *corev1.Node) bool {
	for _, zone := range v.zones {
		if value, _ := zone.in(n.Labels); !slices.Contains(zone.values, value) {
			return false
		}
	}
	if v.affinity == nil {
		return true
	}
	matches, err := v.affinity.Match(n)
	return matches && err == nil
}

// volumesOf returns a pod's persistent volumes, and why one of its volumes could not follow it, if so.
func (c *Cluster) volumesOf(p *corev1.Pod) (volumes []*volume, keep string) {
	for i := range p.Spec.Volumes {
		v := &p.Spec.Volumes[i]
		name := claimName(p, v)
		switch pvc, pv := c.bindingOf(p, v); {
		case worksAnywhere(v) || slices.Contains(volumes, pv):
		case name == "":
			keep = "has the volume " + v.Name + ", of a type that snug cannot judge"
		case pv == nil:
			keep = "has the volume claim " + name + ", which is not bound or could not be read"
		default:
			volumes = append(volumes, pv)
			if pvc.users++; pvc.users > 1 && !pvc.shareable {
				// The scheduler would part them, and the second could not attach it.
				keep = "shares the single-node volume claim " + name + " with another pod"
			}
		}
	}
	return volumes, keep
}

func claimName(p *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(p, v)
	}
	return ""
}

// bindingOf returns the claim and the PersistentVolume behind a pod's volume, as far as there are any.
func (c *Cluster) bindingOf(p *corev1.Pod, v *corev1.Volume) (*claim, *volume) {
	pvc := c.claims[objectName{p.Namespace, claimName(p, v)}]
	if pvc == nil {
		return nil, nil
	}
	return pvc, c.volumes[pvc.volume]
}

func worksAnywhere(v *corev1.Volume) bool {
	return v.EmptyDir != nil || v.HostPath != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil ||
		v.Projected != nil || v.Image != nil || v.NFS != nil || v.CSI != nil
}

// onlyReads reports whether the volume is mounted, and always read-only, as /etc/localtime often is.
func onlyReads(p *corev1.Pod, volume string) bool {
	mounted := false
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		for _, mount := range c.VolumeMounts {
			if mount.Name == volume && !mount.ReadOnly {
				return false
			}
			mounted = mounted || mount.Name == volume
		}
	}
	return mounted
}
