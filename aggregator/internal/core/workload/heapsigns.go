package workload

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/snug-dev/snug/pkg/histogram"
	"github.com/snug-dev/snug/pkg/unit"
)

var (
	// A setting and its value, if that is a plain amount. The first group names the setting.
	heapFlag = regexp.MustCompile(`(-Xm[xs]|-XX:(?:Max|Initial|Min)(?:RAM|HeapSize)(?:Percentage|Fraction)?|--max[-_]old[-_]space[-_]size(?:-percentage)?|` +
		`GOMEMLIMIT|GCHeapHardLimit(?:Percent)?|-XX:Max(?:DirectMemory|Metaspace)Size|--maxmemory\b|--wiredTigerCacheSizeGB|shared_buffers|innodb[-_]buffer[-_]pool[-_]size)` +
		`[= ]?(?:(\d+)([kKmMgGtT]?)(?:i?B)?(?:$|[\s"']))?`)
	heapVariable = regexp.MustCompile(`(?i)(^|_)(heap|xm[xs]|heapsize)(_|$)|^GOMEMLIMIT$|GCHeapHardLimit`)
	jvmVariable  = regexp.MustCompile(`(?i)(java|jvm|catalina)_?\w*(opts|options|args|flags)`)
	jvmCommand   = regexp.MustCompile(`(^|[\s/])(java|catalina\.sh)($|\s)`)
	jvmImage     = regexp.MustCompile(`(?i)(^|[-_/:.])((open|sap|graal)?(jdk|jre|java|jvm)\d*|temurin|(amazon)?corretto|semeru|tomcat|jetty|wildfly|keycloak|` +
		`kafka|zookeeper|elasticsearch|opensearch|logstash|cassandra|solr|flink|spark|trino|jenkins|sonarqube|neo4j)([-_:@.]|$)`)
	// Images that are named for a JVM program and are none.
	notJVM    = regexp.MustCompile(`exporter|operator|proxy|kubectl`)
	nodeImage = regexp.MustCompile(`(^|/)node(js\w*)?([:@]|$)`)
)

// heapOf goes by every sign in the pod's spec. ConfigMaps, by name, fill in the environment where the caller could read them.
func heapOf(c *corev1.Container, pod *corev1.PodSpec, configMaps map[string]map[string]string) Heap {
	h := fromDownwardAPI(c.Name, pod)
	env, unread := environment(c, configMaps)
	texts := []string{strings.Join(slices.Concat(c.Command, c.Args), " ")}
	var unknown, sign string
	for _, v := range env {
		text, hidden := v.Name+"="+v.Value, v.ValueFrom != nil || strings.Contains(v.Value, "$")
		texts = append(texts, text)
		switch jvm := jvmVariable.MatchString(v.Name); {
		case heapVariable.MatchString(v.Name) && (hidden || !heapFlag.MatchString(text)), hidden && (jvm || v.Name == "NODE_OPTIONS"):
			unknown = cmp.Or(unknown, v.Name)
		case jvm:
			sign = cmp.Or(sign, v.Name)
		}
	}
	size := h.readFlags(texts)
	if h.Setting != "" && unknown == "" && !h.FromLimit && !h.FromRequest {
		h.Size = size
	}
	// A JVM with no flag takes a quarter of its limit for its heap.
	switch image := c.Image[strings.LastIndexByte(c.Image, '/')+1:]; {
	case h.Setting != "":
	case unknown != "" || sign != "":
		h.Setting = cmp.Or(unknown, sign)
	case jvmCommand.MatchString(texts[0]):
		h.Setting = "the JVM"
	case jvmImage.MatchString(image) && !notJVM.MatchString(image):
		h.Setting = "the image's JVM"
	case unread && (nodeImage.MatchString(image) || strings.HasPrefix(texts[0], "node ")):
		h.Setting = "Node.js with envFrom"
	}
	return h
}

// readFlags notes the settings in some texts, and returns the memory that they fix, or zero if that is not known.
func (h *Heap) readFlags(texts []string) unit.Bytes {
	var heap, beside unit.Bytes
	known := true
	for _, text := range texts {
		for _, match := range heapFlag.FindAllStringSubmatch(text, -1) {
			flag, size := match[1], amountOf(match[1], match[2], match[3])
			switch {
			case strings.Contains(strings.ToLower(flag), "percent") || strings.HasSuffix(flag, "Fraction"):
				h.FromLimit = true
			case strings.HasSuffix(flag, "MemorySize") || strings.HasSuffix(flag, "spaceSize"):
				beside += size
			case flag == "-Xms" || strings.HasPrefix(flag, "-XX:Initial") || strings.HasPrefix(flag, "-XX:Min"): // these bound nothing
			default:
				if size > heap && !h.FromLimit && !h.FromRequest {
					h.Setting = flag
				}
				heap, known = max(heap, size), known && size > 0
			}
			h.Setting = cmp.Or(h.Setting, flag)
		}
	}
	if !known || heap == 0 {
		return 0
	}
	return heap + beside
}

// amountOf is zero where the digits are missing, or are not all that the setting can take.
func amountOf(flag, digits, suffix string) unit.Bytes {
	n, err := strconv.ParseInt(digits, 10, 64)
	shift := 10 * (strings.Index("kmgt", strings.ToLower(suffix)) + 1)
	switch {
	case strings.HasPrefix(flag, "--max") && flag != "--maxmemory":
		shift = 20
	case flag != "GOMEMLIMIT" && !strings.HasPrefix(flag, "-X"):
		return 0 // .NET's is hexadecimal, and a database needs much beside its cache
	case suffix == "":
		shift = 0
	}
	if err != nil || n > histogram.MaxValue>>shift || n<<shift < int64(unit.Mi) {
		return 0
	}
	return unit.Bytes(n << shift)
}

// fromDownwardAPI finds whoever in the pod is handed the container's memory request or limit, in a variable or a file.
func fromDownwardAPI(container string, pod *corev1.PodSpec) (h Heap) {
	note := func(name, reader string, field *corev1.ResourceFieldSelector) {
		if field == nil || cmp.Or(field.ContainerName, reader) != container || !strings.HasSuffix(field.Resource, ".memory") {
			return
		}
		h.Setting = cmp.Or(h.Setting, name+" from "+field.Resource)
		h.FromRequest, h.FromLimit = h.FromRequest || field.Resource == "requests.memory", h.FromLimit || field.Resource == "limits.memory"
	}
	for c := range ContainersOf(pod) {
		for _, env := range c.Env {
			if env.ValueFrom != nil {
				note(env.Name, c.Name, env.ValueFrom.ResourceFieldRef)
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
			note("the file "+file.Path, "", file.ResourceFieldRef)
		}
	}
	return h
}

// environment is a container's variables, with the values from the ConfigMaps at hand. Unread says that it may have more.
func environment(c *corev1.Container, configMaps map[string]map[string]string) (env []corev1.EnvVar, unread bool) {
	for _, from := range c.EnvFrom {
		data, read := configMaps[ptr.Deref(from.ConfigMapRef, corev1.ConfigMapEnvSource{}).Name]
		unread = unread || !read
		for _, key := range slices.Sorted(maps.Keys(data)) {
			env = append(env, corev1.EnvVar{Name: from.Prefix + key, Value: data[key]})
		}
	}
	for _, v := range c.Env {
		if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
			if value, read := configMaps[v.ValueFrom.ConfigMapKeyRef.Name][v.ValueFrom.ConfigMapKeyRef.Key]; read {
				v = corev1.EnvVar{Name: v.Name, Value: value}
			}
		}
		env = append(env, v)
	}
	return env, unread
}

// ConfigMapsOf names those that feed a pod's environment.
func ConfigMapsOf(pod *corev1.PodSpec) (names []string) {
	for c := range ContainersOf(pod) {
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				names = append(names, from.ConfigMapRef.Name)
			}
		}
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
				names = append(names, v.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WithConfigMaps returns w with the heaps that its pod spec has, given the data of ConfigMaps by name.
func (w Workload) WithConfigMaps(pod *corev1.PodSpec, configMaps map[string]map[string]string) *Workload {
	w.Containers = slices.Clone(w.Containers)
	for c := range ContainersOf(pod) {
		w.Container(c.Name).Heap = heapOf(c, pod, configMaps)
	}
	return &w
}
