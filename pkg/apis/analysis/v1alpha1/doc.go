// Package v1alpha1 holds the analysis.crane.io objects, in the form that tools built for Crane and TKE read and write.
// No kind has a status subresource: status is written with the rest of the object.
//
// +kubebuilder:object:generate=true
// +groupName=analysis.crane.io
package v1alpha1

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=. output:crd:dir=../../../../deploy/helm/snug/crds
