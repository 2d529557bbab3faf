package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RecommendationRule selects workloads or nodes across the cluster, and names the recommenders to run for them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rr
// +kubebuilder:printcolumn:name=RunInterval,type=string,JSONPath=.spec.runInterval
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
type RecommendationRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RecommendationRuleSpec `json:"spec"`
	// +optional
	Status RecommendationRuleStatus `json:"status,omitzero"`
}

// RecommendationRuleSpec says what to select, and what to run for it.
type RecommendationRuleSpec struct {
	// An object is selected if any of these matches it.
	ResourceSelectors []ResourceSelector `json:"resourceSelectors"`
	// The namespaces of the workloads. It has no bearing on nodes.
	// +optional
	NamespaceSelector NamespaceSelector `json:"namespaceSelector,omitzero"`
	// The time between renewals, such as 24h. Without it, a workload is advised once.
	// +optional
	RunInterval string `json:"runInterval,omitempty"`
	// snug runs Resource and IdleNode. The status names any other.
	Recommenders []Recommender `json:"recommenders"`
}

// NamespaceSelector matches all namespaces, or some by name. Left empty, it matches none.
type NamespaceSelector struct {
	// +optional
	Any bool `json:"any,omitempty"`
	// +optional
	MatchNames []string `json:"matchNames,omitempty"`
}

// Recommender is one kind of advice, with its settings.
type Recommender struct {
	Name string `json:"name"`
	// Policy keys for Resource, and thresholds of utilisation for IdleNode.
	// +optional
	Config map[string]string `json:"config,omitempty"`
}

// RecommendationRuleStatus says what became of the selection.
type RecommendationRuleStatus struct {
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	LastUpdateTime *metav1.Time `json:"lastUpdateTime,omitempty"`
	// Whatever is not run, and then a bounded sample of the workloads' Recommendations. To find them all, and those of nodes,
	// select by the label analysis.crane.io/recommendation-rule-uid.
	// +optional
	Recommendations []RuleResult `json:"recommendations,omitempty"`
	// Crane counts its runs here. snug works all the time, and leaves it as it is.
	// +optional
	RunNumber int32 `json:"runNumber,omitempty"`
}

// RuleResult is a Recommendation that a recommender made, or a message about the recommender.
type RuleResult struct {
	RecommendationRef `json:",inline"`
	// +optional
	RecommenderRef Recommender `json:"recommenderRef,omitzero"`
	// +optional
	Message string `json:"message,omitempty"`
	// Only Crane sets this.
	// +optional
	LastStartTime *metav1.Time `json:"lastStartTime,omitempty"`
}

// RecommendationRuleList is a list of RecommendationRules.
//
// +kubebuilder:object:root=true
type RecommendationRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RecommendationRule `json:"items"`
}
