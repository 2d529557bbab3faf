package fleet

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/snug-dev/snug/pkg/annotation"
	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
	"github.com/snug-dev/snug/pkg/unit"
	"github.com/snug-dev/snug/test/cluster"
)

// CreateAdvised makes each workload a Deployment as the chart's defaults leave it, with no aggregator at work: it has
// both annotations, and a Recommendation.
func (f *Fleet) CreateAdvised(b testing.TB, c *cluster.Cluster) {
	require.NoError(b, c.InstallCRDs(b.Context()))
	random, made := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	var group errgroup.Group
	group.SetLimit(16)
	for _, w := range f.Workloads {
		if !made[w.Namespace] {
			made[w.Namespace] = true
			require.NoError(b, c.CreateNamespace(b.Context(), w.Namespace))
		}
		d := advisedDeployment(b, w, random)
		group.Go(func() error {
			created, err := c.Client.AppsV1().Deployments(w.Namespace).Create(b.Context(), d, metav1.CreateOptions{FieldManager: "snug"})
			if err != nil {
				return err
			}
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(recommendationOf(created))
			if err != nil {
				return err
			}
			recommendations := c.Dynamic.Resource(v1alpha1.RecommendationResource).Namespace(w.Namespace)
			_, err = recommendations.Create(b.Context(), &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(b, group.Wait())
}

func advisedDeployment(b testing.TB, w Workload, random *rand.Rand) *appsv1.Deployment {
	labels := map[string]string{"app": w.Name}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	advice, crane := annotation.Recommendation{AsOf: time.Now().Truncate(time.Second)}, annotation.Crane{}
	for _, c := range w.Containers {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: c.Name, Image: "app",
			Resources: corev1.ResourceRequirements{Requests: cluster.ResourceList(c.Requests), Limits: cluster.ResourceList(c.Limits)}})
		need := unit.Resources{CPU: c.Usage.CPU * unit.Millicores(1+random.IntN(2)), Memory: (c.Usage.Memory * 5 / 4).CeilMi()}
		advice.Containers = append(advice.Containers, annotation.Container{
			Name: c.Name, Role: annotation.RoleApp, Requests: need, Limits: unit.Resources{Memory: 2 * need.Memory}, SafeLimits: need,
			Reason: annotation.Reason{
				CPU:    fmt.Sprintf("%v for a risk of 1%% of minutes above it; in 14 days the median minute used %v and the busiest %[1]v.", need.CPU, c.Usage.CPU),
				Memory: fmt.Sprintf("%v for a risk of 1%% of days with a peak above it; in 14 days the highest peak was %[1]v.", need.Memory),
			},
		})
		crane.Containers = append(crane.Containers, annotation.CraneContainer{Name: c.Name, Target: need})
	}
	own, err := advice.Encode()
	require.NoError(b, err)
	theirs, err := crane.Encode()
	require.NoError(b, err)
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name, Labels: labels, Annotations: map[string]string{annotation.Key: own, annotation.CraneKey: theirs}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(w.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
	}
}

// recommendationOf has the fields that the aggregator writes, at about their sizes.
func recommendationOf(d *appsv1.Deployment) *v1alpha1.Recommendation {
	const description = "Patch the workload with recommendedInfo."
	var sizes []corev1.Container
	for _, c := range d.Spec.Template.Spec.Containers {
		sizes = append(sizes, corev1.Container{Name: c.Name, Resources: c.Resources})
	}
	patch, _ := json.Marshal(sizes) // plain data
	target := v1alpha1.ObjectRef{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name}
	return &v1alpha1.Recommendation{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Recommendation"},
		ObjectMeta: metav1.ObjectMeta{
			Name: "deployment-" + d.Name, Annotations: map[string]string{annotation.Key: d.Annotations[annotation.Key]},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: target.APIVersion, Kind: target.Kind, Name: d.Name, UID: d.UID}},
			Labels: map[string]string{
				"app.kubernetes.io/managed-by": "snug", v1alpha1.LabelTargetKind: target.Kind, v1alpha1.LabelTargetVersion: "v1",
				v1alpha1.LabelTargetName: d.Name, v1alpha1.LabelTargetNamespace: d.Namespace, v1alpha1.LabelRuleName: "default",
				v1alpha1.LabelRuleRecommender: "Resource", v1alpha1.LabelAnalyticsName: "default",
				v1alpha1.LabelAnalyticsUID: string(d.UID), v1alpha1.LabelAnalyticsType: "Resource",
			},
		},
		Spec: v1alpha1.RecommendationSpec{TargetRef: target, Type: v1alpha1.TypeResource},
		Status: v1alpha1.RecommendationStatus{
			RecommendedValue: d.Annotations[annotation.CraneKey], RecommendedInfo: string(patch), CurrentInfo: string(patch),
			Action: v1alpha1.ActionPatch, Description: description, TargetRef: target, LastUpdateTime: new(metav1.Now()),
			Conditions: []metav1.Condition{{Type: "Ready", Status: "True", Reason: "Advised", Message: description, LastTransitionTime: metav1.Now()}},
		},
	}
}
