package annotation

// Replicas is the advice for an HPA's minReplicas, at today's requests and targets. It goes by the load alone: `snug apply`
// also keeps to PodDisruptionBudgets and to the spread of the pods.
type Replicas struct {
	HPA                string `json:"hpa"`
	MinReplicas        int32  `json:"minReplicas"`
	CurrentMinReplicas int32  `json:"currentMinReplicas"`
	// Reason is for people. Its wording may change.
	Reason string `json:"reason"`
}
