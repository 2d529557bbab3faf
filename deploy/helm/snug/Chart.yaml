apiVersion: v2
name: snug
description: Right-sizes Kubernetes workloads from per-second usage and OOM kills
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
keywords: [right-sizing, resources, recommendation, oom]
