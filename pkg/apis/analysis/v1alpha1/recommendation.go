package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AdoptionType says where advice is published.
// +kubebuilder:validation:Enum=Status;StatusAndAnnotation;Auto
type AdoptionType string

// The adoption types. Status leaves the workload's annotations off.
const (
	AdoptionStatus              AdoptionType = "Status"
	AdoptionStatusAndAnnotation AdoptionType = "StatusAndAnnotation"
	AdoptionAuto                AdoptionType = "Auto"
)

// Action is what a client should do with the target.
type Action string

// The actions. Delete is for an idle node.
const (
	ActionPatch  Action = "Patch"
	ActionNone   Action = "None"
	ActionDelete Action = "Delete"
)

// ObjectRef names an object. It has just these fields, since clients compare it whole.
type ObjectRef struct {
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// +optional
	Kind string `json:"kind,omitempty"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Name string `json:"name,omitempty"`
}

// Recommendation holds the advice for one workload or node.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=recommend
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=.spec.type
// +kubebuilder:printcolumn:name=TargetKind,type=string,JSONPath=.spec.targetRef.kind
// +kubebuilder:printcolumn:name=TargetNamespace,type=string,JSONPath=.spec.targetRef.namespace
// +kubebuilder:printcolumn:name=TargetName,type=string,JSONPath=.spec.targetRef.name
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=.spec.completionStrategy.completionStrategyType
// +kubebuilder:printcolumn:name=PeriodSeconds,type=integer,JSONPath=.spec.completionStrategy.periodSeconds
// +kubebuilder:printcolumn:name=AdoptionType,type=string,JSONPath=.spec.adoptionType
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=.metadata.creationTimestamp
type Recommendation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RecommendationSpec `json:"spec"`
	// +optional
	Status RecommendationStatus `json:"status,omitzero"`
}

// RecommendationSpec says what the advice is for.
type RecommendationSpec struct {
	TargetRef ObjectRef `json:"targetRef"`
	// Resource or IdleNode.
	Type AnalysisType `json:"type"`
	// Set to Status to keep the advice off the workload's annotations.
	// +optional
	// +kubebuilder:default=StatusAndAnnotation
	AdoptionType AdoptionType `json:"adoptionType,omitempty"`
	// +optional
	CompletionStrategy CompletionStrategy `json:"completionStrategy,omitzero"`
}

// RecommendationStatus is the advice.
type RecommendationStatus struct {
	// The Crane annotation's YAML, under the key resourceRequest.
	// +optional
	RecommendedValue string `json:"recommendedValue,omitempty"`
	// A strategic-merge patch of the target, as JSON, that applies the advice.
	// +optional
	RecommendedInfo string `json:"recommendedInfo,omitempty"`
	// The same patch with today's values.
	// +optional
	CurrentInfo string `json:"currentInfo,omitempty"`
	// Patch, None or Delete.
	// +optional
	Action Action `json:"action,omitempty"`
	// +optional
	Description string `json:"description,omitempty"`
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	LastUpdateTime *metav1.Time `json:"lastUpdateTime,omitempty"`
	// +optional
	TargetRef ObjectRef `json:"targetRef,omitzero"`
}

// RecommendationList is a list of Recommendations.
//
// +kubebuilder:object:root=true
type RecommendationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Recommendation `json:"items"`
}
