// Package kube has the clients of the API server. The packages below it read a cluster into the types of core.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/snug-dev/snug/pkg/apis/analysis/v1alpha1"
)

// FieldManager is the name under which snug writes.
const FieldManager = "snug"

// Clients have no rate limit of their own: routine writes are paced where they are queued, so that a kill never
// waits for a token.
type Clients struct {
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Mapper   meta.ResettableRESTMapper

	analysis rest.Interface
	codec    runtime.ParameterCodec
}

// New makes the clients without calling the server.
func New(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	scheme := runtime.NewScheme()
	c := &Clients{codec: runtime.NewParameterCodec(scheme)}

	analysis := rest.CopyConfig(config)
	analysis.GroupVersion, analysis.APIPath = &v1alpha1.GroupVersion, "/apis"
	analysis.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	var errs [5]error
	errs[0] = v1alpha1.AddToScheme(scheme)
	c.Typed, errs[1] = kubernetes.NewForConfig(config)
	c.Dynamic, errs[2] = dynamic.NewForConfig(config)
	c.Metadata, errs[3] = metadata.NewForConfig(config)
	c.analysis, errs[4] = rest.RESTClientFor(analysis)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	c.Mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Typed.Discovery()))

	return c, nil
}

// Analytics is the client for one namespace, or for all if that is "".
func (c *Clients) Analytics(namespace string) *gentype.ClientWithList[*v1alpha1.Analytics, *v1alpha1.AnalyticsList] {
	return gentype.NewClientWithList(v1alpha1.AnalyticsResource.Resource, c.analysis, c.codec, namespace,
		func() *v1alpha1.Analytics { return &v1alpha1.Analytics{} },
		func() *v1alpha1.AnalyticsList { return &v1alpha1.AnalyticsList{} })
}

// RecommendationClient reads and writes Recommendations.
type RecommendationClient = gentype.ClientWithList[*v1alpha1.Recommendation, *v1alpha1.RecommendationList]

// Recommendations is the client for one namespace, or for all if that is "".
func (c *Clients) Recommendations(namespace string) *RecommendationClient {
	return gentype.NewClientWithList(v1alpha1.RecommendationResource.Resource, c.analysis, c.codec, namespace,
		func() *v1alpha1.Recommendation { return &v1alpha1.Recommendation{} },
		func() *v1alpha1.RecommendationList { return &v1alpha1.RecommendationList{} })
}

// ServesAnalysis says whether the CRDs of Analytics and Recommendation are installed.
func (c *Clients) ServesAnalysis(ctx context.Context) (bool, error) {
	var list metav1.APIResourceList
	err := c.analysis.Get().Do(ctx).Into(&list)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for %s: %w", v1alpha1.GroupVersion, err)
	}
	serves := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	return serves(v1alpha1.AnalyticsResource.Resource) && serves(v1alpha1.RecommendationResource.Resource), nil
}
