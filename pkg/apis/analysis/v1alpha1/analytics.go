package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AnalysisType is the kind of advice asked for or given. It is not an enum, so that Crane's other types stay valid.
type AnalysisType string

// The types of advice that snug gives.
const (
	TypeResource AnalysisType = "Resource"
	TypeIdleNode AnalysisType = "IdleNode"
)

// CompletionStrategyType says whether advice is kept up to date.
// +kubebuilder:validation:Enum=Once;Periodical
type CompletionStrategyType string

// The completion strategies.
const (
	CompletionOnce       CompletionStrategyType = "Once"
	CompletionPeriodical CompletionStrategyType = "Periodical"
)

// CompletionStrategy says how often advice is renewed.
type CompletionStrategy struct {
	// Once or Periodical.
	// +optional
	CompletionStrategyType CompletionStrategyType `json:"completionStrategyType,omitempty"`
	// Seconds between renewals, for Periodical.
	// +optional
	// +kubebuilder:validation:Minimum=0
	PeriodSeconds *int64 `json:"periodSeconds,omitempty"`
}

// Analytics selects workloads and sets their policy. One in snug's own namespace covers the cluster; any other covers
// its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=analytics,singular=analytics
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=.spec.type
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=.spec.completionStrategy.completionStrategyType
// +kubebuilder:printcolumn:name=PeriodSeconds,type=integer,JSONPath=.spec.completionStrategy.periodSeconds
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
type Analytics struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AnalyticsSpec `json:"spec"`
	// +optional
	Status AnalyticsStatus `json:"status,omitzero"`
}

// AnalyticsSpec says what to analyse, and how.
type AnalyticsSpec struct {
	// The kind of advice. snug acts on Resource.
	Type AnalysisType `json:"type"`
	// A workload is selected if any of these matches it.
	ResourceSelectors []ResourceSelector `json:"resourceSelectors"`
	// +optional
	CompletionStrategy CompletionStrategy `json:"completionStrategy,omitzero"`
	// Policy keys for the selected workloads.
	// +optional
	Config map[string]string `json:"config,omitempty"`
}

// ResourceSelector matches workloads of one kind. Fields left empty match all.
type ResourceSelector struct {
	Kind string `json:"kind"`
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// +optional
	Name string `json:"name,omitempty"`
	// +optional
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
}

// AnalyticsStatus says what became of the selection.
type AnalyticsStatus struct {
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	LastUpdateTime *metav1.Time `json:"lastUpdateTime,omitempty"`
	// A bounded sample of the Recommendations. To find them all, select by the label analysis.crane.io/analytics-uid.
	// +optional
	Recommendations []RecommendationRef `json:"recommendations,omitempty"`
}

// RecommendationRef names a Recommendation and its workload.
type RecommendationRef struct {
	ObjectRef `json:",inline"`
	// +optional
	UID string `json:"uid,omitempty"`
	// +optional
	TargetRef ObjectRef `json:"targetRef,omitzero"`
}

// AnalyticsList is a list of Analytics.
//
// +kubebuilder:object:root=true
type AnalyticsList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Analytics `json:"items"`
}
