package packing

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

// Scoring holds the settings of the scheduler's RequestedToCapacityRatio strategy.
type Scoring struct {
	shape   []schedulerv1.UtilizationShapePoint
	weights []schedulerv1.ResourceSpec
}

// The default is to prefer the fullest node, by CPU and memory alike.
var (
	DefaultShape   = []string{"0=0", "100=10"}
	DefaultWeights = []string{"cpu=1", "memory=1"}
)

// DefaultScoring has the DefaultShape and the DefaultWeights.
func DefaultScoring() Scoring {
	s, _ := ParseScoring(DefaultShape, DefaultWeights)
	return s
}

// ParseScoring reads "UTILIZATION=SCORE" points and "RESOURCE=WEIGHT" pairs, within the scheduler's own bounds.
func ParseScoring(shape, weights []string) (Scoring, error) {
	var s Scoring
	if len(shape) == 0 || len(weights) == 0 {
		return s, errors.New("scoring needs at least one point of the shape and one weight")
	}
	for i, text := range shape {
		left, right, _ := strings.Cut(text, "=")
		utilization, errLeft := strconv.ParseUint(left, 10, 8)
		score, errRight := strconv.ParseUint(right, 10, 8)
		if errLeft != nil || errRight != nil || utilization > 100 || score > 10 {
			return s, fmt.Errorf("shape point %q: want UTILIZATION=SCORE, from 0 to 100 and from 0 to 10", text)
		}
		point := schedulerv1.UtilizationShapePoint{Utilization: int32(utilization), Score: int32(score)}
		if i > 0 && point.Utilization <= s.shape[i-1].Utilization {
			return s, fmt.Errorf("shape point %q: utilization must rise from point to point", text)
		}
		s.shape = append(s.shape, point)
	}
	for _, text := range weights {
		name, number, _ := strings.Cut(text, "=")
		weight, err := strconv.ParseInt(number, 10, 64)
		switch {
		case err != nil || weight < 1 || weight > 100:
			return s, fmt.Errorf("weight %q: want RESOURCE=WEIGHT, from 1 to 100", text)
		case !isScorable(name):
			return s, fmt.Errorf("weight %q: want cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as nvidia.com/gpu", text)
		case slices.ContainsFunc(s.weights, func(w schedulerv1.ResourceSpec) bool { return w.Name == name }):
			return s, fmt.Errorf("weight %q: %s has a weight already", text, name)
		}
		s.weights = append(s.weights, schedulerv1.ResourceSpec{Name: name, Weight: weight})
	}
	return s, nil
}

func isScorable(name string) bool {
	extended := strings.Contains(name, "/") || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
	return alwaysScored(name) || extended && len(validation.IsQualifiedName(name)) == 0
}

// Other resources count only for a pod that requests them.
func alwaysScored(name string) bool {
	return name == "cpu" || name == "memory" || name == "ephemeral-storage"
}

// SchedulerConfig returns a KubeSchedulerConfiguration that scores this way. It sets one plugin's
// arguments, so every default plugin stays on.
func (s Scoring) SchedulerConfig() ([]byte, error) {
	apiVersion := schedulerv1.SchemeGroupVersion.String()
	// The full configuration type would print every empty field.
	type object = map[string]any
	return yaml.Marshal(object{
		"apiVersion": apiVersion,
		"kind":       "KubeSchedulerConfiguration",
		"profiles": []object{{
			"schedulerName": corev1.DefaultSchedulerName,
			"pluginConfig": []object{{
				"name": "NodeResourcesFit",
				"args": schedulerv1.NodeResourcesFitArgs{
					TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "NodeResourcesFitArgs"},
					ScoringStrategy: &schedulerv1.ScoringStrategy{
						Type:                     schedulerv1.RequestedToCapacityRatio,
						Resources:                s.weights,
						RequestedToCapacityRatio: &schedulerv1.RequestedToCapacityRatioParam{Shape: s.shape},
					},
				},
			}},
		}},
	})
}

// scorer is a Scoring prepared for one cluster.
type scorer struct {
	byUtilization [101]int64
	weights       []weight
}

type weight struct {
	resource int
	weight   int64
	always   bool
}

func newScorer(s Scoring, resources resourceIndex) *scorer {
	r := &scorer{}
	for utilization := range int32(len(r.byUtilization)) {
		r.byUtilization[utilization] = s.shapeAt(utilization)
	}
	for _, w := range s.weights {
		if resource := slices.Index(resources, corev1.ResourceName(w.Name)); resource >= 0 {
			r.weights = append(r.weights, weight{resource, w.Weight, alwaysScored(w.Name)})
		}
	}
	return r
}

// shapeAt returns the shape's value, scaled to 100. It is level before the first point and after the last.
func (s Scoring) shapeAt(utilization int32) int64 {
	const scale = 10
	before := s.shape[0]
	if utilization <= before.Utilization {
		return int64(scale * before.Score)
	}
	for _, after := range s.shape[1:] {
		if utilization <= after.Utilization {
			rise := scale * (after.Score - before.Score) * (utilization - before.Utilization)
			return int64(scale*before.Score + rise/(after.Utilization-before.Utilization))
		}
		before = after
	}
	return int64(scale * before.Score)
}

// score rates a node for a pod, from 0 to 100.
func (r *scorer) score(d *demand, s *simNode) int64 {
	var sum, weights int64
	for _, w := range r.weights {
		capacity := s.allocatable.at(w.resource)
		if capacity == 0 || !w.always && d.requests.at(w.resource) == 0 {
			continue
		}
		requested := capacity - s.free[w.resource] + d.requests.at(w.resource)
		if w.resource <= memory {
			requested = s.scored[w.resource] + d.scored[w.resource]
		}
		// As in the scheduler, a resource that scores nothing has no weight either.
		if score := r.byUtilization[min(requested, capacity)*100/capacity]; score > 0 {
			sum += score * w.weight
			weights += w.weight
		}
	}
	if weights == 0 {
		return 0
	}
	return (2*sum + weights) / (2 * weights)
}
