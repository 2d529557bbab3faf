package heap

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// fromDownwardAPI finds whoever in the pod is handed the container's memory request or limit, in a variable or a file.
func fromDownwardAPI(container string, pod *corev1.PodSpec) (s Settings) {
	note := func(reader string, field *corev1.ResourceFieldSelector) {
		if field == nil || cmp.Or(field.ContainerName, reader) != container || !strings.HasSuffix(field.Resource, ".memory") {
			return
		}
		s.Name = cmp.Or(s.Name, "a resourceFieldRef to "+field.Resource)
		s.FromRequest, s.FromLimit = s.FromRequest || field.Resource == "requests.memory", s.FromLimit || field.Resource == "limits.memory"
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			for _, env := range containers[i].Env {
				if env.ValueFrom != nil {
					note(containers[i].Name, env.ValueFrom.ResourceFieldRef)
				}
			}
		}
	}
	for i := range pod.Volumes {
		var files []corev1.DownwardAPIVolumeFile
		if v := &pod.Volumes[i]; v.DownwardAPI != nil {
			files = v.DownwardAPI.Items
		} else if v.Projected != nil {
			for _, source := range v.Projected.Sources {
				files = append(files, ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items...)
			}
		}
		for _, file := range files {
			note("", file.ResourceFieldRef)
		}
	}
	return s
}
