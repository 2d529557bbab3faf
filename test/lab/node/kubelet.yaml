apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: {{.CgroupDriver}}
clusterDomain: cluster.local
clusterDNS: [{{.Host}}]
# Nothing outside the lab's network namespace can reach a kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# An emulated node is slow, and has no time to spare for measuring its disks.
runtimeRequestTimeout: 10m
localStorageCapacityIsolation: false
# Tests of crash loops need not sit out the usual back-off.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 20s}
