package plan

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Operation is one step of a JSON patch, the one kind of patch that can change a list's item in a custom resource.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// Pointer is the path to a field in a JSON patch.
func Pointer(fields ...string) string {
	var path strings.Builder
	for _, field := range fields {
		path.WriteString("/" + pointerEscapes.Replace(field))
	}
	return path.String()
}

// JSONPatches are Patch and CurrentPatch for a custom resource, as far as its containers go. Each step on a container
// first tests its name, so a patch fails whole if the list has changed.
func (p Plan) JSONPatches() (recommended, current []byte) {
	forth, back, index := []Operation{}, []Operation{}, map[string]int{}
	for _, c := range p.Containers[:len(p.workload.Containers)] {
		path := Pointer(slices.Concat(p.workload.TemplatePath, []string{"spec", c.List(), strconv.Itoa(index[c.List()])})...)
		if index[c.List()]++; !c.Advised {
			continue
		}
		test := Operation{"test", path + "/name", c.Name}
		forth, back = append(forth, test), append(back, test)
		if !c.was.HasRequests && !c.was.HasLimits && !c.was.HasClaims {
			forth = append(forth, Operation{"add", path + "/resources", struct{}{}})
		}
		was, will := c.Written()
		for _, list := range []struct {
			path      string
			exists    bool
			was, will corev1.ResourceList
		}{
			{path + "/resources/requests", c.was.HasRequests, was.Requests, will.Requests},
			{path + "/resources/limits", c.was.HasLimits, was.Limits, will.Limits},
		} {
			if !list.exists && len(list.will) > 0 {
				forth = append(forth, Operation{"add", list.path, struct{}{}})
			}
			for _, d := range dimensions {
				amount, set := list.will[d.name]
				if !set {
					continue
				}
				field := list.path + "/" + string(d.name)
				forth = append(forth, Operation{"add", field, amount})
				if old, had := list.was[d.name]; had {
					back = append(back, Operation{"add", field, old})
				} else {
					back = append(back, Operation{Op: "remove", Path: field})
				}
			}
		}
	}
	recommended, _ = json.Marshal(forth) // strings and quantities always encode
	current, _ = json.Marshal(back)
	return recommended, current
}
