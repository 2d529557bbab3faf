package packing

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Each case asks whether the pod web can leave the node a for the node b.
func TestRules(t *testing.T) {
	const moves = ""
	taint := func(effect string) string { return "spec: {taints: [{key: k, value: v, effect: " + effect + "}]}" }
	tolerates := func(t string) string { return "spec: {tolerations: [{key: k, " + t + "}]}" }
	zone := func(z string) string { return "metadata: {labels: {topology.kubernetes.io/zone: " + z + "}}" }
	peers := func(kind, app, key, more string) string {
		return fmt.Sprintf("spec: {affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: %s}}, topologyKey: %s, %s}]}}}", kind, app, key, more)
	}
	spreads := func(key, more string) string {
		return fmt.Sprintf("spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, %s}]}", key, more)
	}
	port := func(p string) string { return "spec: {containers: [{name: app, ports: [{hostPort: 80, " + p + "}]}]}" }
	budget := func(name string, allowed int) any {
		return over(&policyv1.PodDisruptionBudget{}, fmt.Sprintf(
			"metadata: {namespace: ns, name: %s}, spec: {selector: {matchLabels: {app: web}}}, status: {disruptionsAllowed: %d}", name, allowed))
	}
	const claims = "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
	volume := func(fields string, more ...any) []any {
		return append(more, over(&corev1.PersistentVolume{}, "metadata: {name: pv}", fields),
			over(&corev1.PersistentVolumeClaim{}, "metadata: {namespace: ns, name: data}, spec: {volumeName: pv}"))
	}
	const zoneKey = "topology.kubernetes.io/zone"
	other := func(fields ...string) []any { return []any{aPod("db", "b", "cpu=1", fields...)} }

	for name, c := range map[string]struct {
		a, b, web string
		others    []any
		reason    string
	}{
		"an exact fit":          {others: []any{aPod("db", "b", "cpu=3")}},
		"a millicore short":     {others: []any{aPod("db", "b", "cpu=3001m")}, reason: "too little cpu (1 node)"},
		"memory":                {others: []any{aPod("db", "b", "memory=16Gi")}, reason: "too little memory"},
		"pod count":             {b: "status: {allocatable: {pods: 1}}", others: other(), reason: "too many pods"},
		"no GPU":                {web: "spec: {containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}", reason: "too little nvidia.com/gpu"},
		"a GPU":                 {web: "spec: {containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}", b: "status: {allocatable: {nvidia.com/gpu: 1}}"},
		"an init container":     {web: "spec: {initContainers: [{resources: {requests: {cpu: 4}}}]}", others: other(), reason: "too little cpu"},
		"init is not added":     {web: "spec: {initContainers: [{resources: {requests: {cpu: 4}}}]}"},
		"a sidecar is added":    {web: "spec: {initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 4}}}]}", reason: "too little cpu"},
		"overhead":              {web: "spec: {overhead: {cpu: 3100m}}", reason: "too little cpu"},
		"pod-level requests":    {web: "spec: {resources: {requests: {cpu: 4}}}", others: other(), reason: "too little cpu"},
		"a finished pod":        {others: []any{aPod("job", "b", "cpu=4", "status: {phase: Succeeded}")}},
		"a shrink is under way": {others: other("status: {containerStatuses: [{name: app, resources: {requests: {cpu: 4}}}]}"), reason: "too little cpu"},

		"to a cordoned node":   {b: "spec: {unschedulable: true}", reason: "cordoned (1 node)"},
		"from a cordoned node": {a: "spec: {unschedulable: true}"},
		"not ready":            {b: "status: {conditions: [{type: Ready, status: Unknown}]}", reason: "not ready"},
		"NoSchedule":           {b: taint("NoSchedule"), reason: "untolerated taint k=v:NoSchedule"},
		"NoExecute":            {b: taint("NoExecute"), reason: "untolerated taint k=v:NoExecute"},
		"PreferNoSchedule":     {b: taint("PreferNoSchedule")},
		"Equal":                {b: taint("NoSchedule"), web: tolerates("operator: Equal, value: v")},
		"Equal to another":     {b: taint("NoSchedule"), web: tolerates("operator: Equal, value: w"), reason: "untolerated"},
		"Exists":               {b: taint("NoExecute"), web: tolerates("operator: Exists")},
		"another effect":       {b: taint("NoExecute"), web: tolerates("operator: Exists, effect: NoSchedule"), reason: "untolerated"},
		"tolerationSeconds":    {b: taint("NoExecute"), web: tolerates("operator: Exists, effect: NoExecute, tolerationSeconds: 60"), reason: "only for a time"},
		"node selector":        {web: "spec: {nodeSelector: {host: a}}", reason: "node selector"},
		"node affinity": {reason: "node selector or affinity", web: `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			{nodeSelectorTerms: [{matchExpressions: [{key: host, operator: NotIn, values: [b]}]}]}}}}`},

		"affinity met":                {web: peers("podAffinity", "db", "host", ""), others: other()},
		"affinity unmet":              {web: peers("podAffinity", "db", "host", ""), reason: "its pod affinity over host"},
		"affinity to itself":          {web: peers("podAffinity", "web", "host", "")},
		"affinity without the label":  {web: peers("podAffinity", "web", zoneKey, ""), reason: "its pod affinity"},
		"affinity to a pod that goes": {web: peers("podAffinity", "db", "host", ""), others: []any{aPod("db", "a", "cpu=100m")}},
		"affinity to a local daemon":  {web: peers("podAffinity", "db", zoneKey, ""), a: zone("z"), b: zone("z"), others: []any{aPod("db", "a", "", daemon)}, reason: "its pod affinity"},
		"anti-affinity":               {web: peers("podAntiAffinity", "db", "host", ""), others: other(), reason: "its pod anti-affinity"},
		"the other's anti-affinity":   {others: other(peers("podAntiAffinity", "web", "host", "")), reason: "another pod's anti-affinity"},
		"in another namespace":        {web: peers("podAntiAffinity", "db", "host", ""), others: other("metadata: {namespace: far}")},
		"in a selected namespace": {
			web:    peers("podAntiAffinity", "db", "host", "namespaceSelector: {matchLabels: {team: x}}"),
			others: append(other("metadata: {namespace: far}"), over(&corev1.Namespace{}, "metadata: {name: far, labels: {team: x}}")),
			reason: "its pod anti-affinity",
		},
		"namespaces that are unknown": {web: peers("podAntiAffinity", "db", "host", "namespaceSelector: {}"), reason: "could not be read"},
		"spread within a zone":        {web: spreads(zoneKey, ""), a: zone("z"), b: zone("z"), others: []any{aPod("web-2", "b", "")}},
		"spread keeps the last zone":  {web: spreads(zoneKey, ""), a: zone("z"), b: zone("w"), others: []any{aPod("web-2", "b", "")}, reason: "its topology spread"},
		"spread honouring cordons":    {web: spreads("host", "nodeTaintsPolicy: Honor"), others: []any{aPod("web-2", "b", "")}},
		"spread with minDomains":      {web: spreads("host", "nodeTaintsPolicy: Honor, minDomains: 2"), others: []any{aPod("web-2", "b", "")}, reason: "its topology spread"},
		"spread without the label":    {web: spreads(zoneKey, ""), a: zone("z"), reason: "its topology spread"},
		"spread by revision": {
			web:    spreads("host", "matchLabelKeys: [rev]") + `, metadata: {labels: {rev: "2"}}`,
			others: []any{aPod("web-2", "b", "", `metadata: {labels: {rev: "1"}}`)},
		},

		"a host port":             {web: port(""), others: other(port("hostIP: 10.0.0.1")), reason: "host port 80 is taken"},
		"another protocol's port": {web: port("protocol: TCP"), others: other(port("protocol: UDP"))},
		"another address's port":  {web: port("hostIP: 10.0.0.2"), others: other(port("hostIP: 10.0.0.1"))},

		"a network volume": {web: claims, others: volume("")},
		"a local volume": {web: claims, reason: "volume pv is out of reach",
			others: volume("spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [a]}]}]}}}")},
		"a volume in another zone": {web: claims, b: zone("w"), others: volume(zone("z")), reason: "out of reach"},
		"a volume in two zones":    {web: claims, b: zone("w"), others: volume(zone("z__w"))},
		"a shared disk":            {web: claims, others: volume("", aPod("first", "a", "", claims)), reason: "shares the single-node volume claim data"},
		"no room to attach": {web: claims, reason: "no room for another volume of disk", others: volume("spec: {csi: {driver: disk}}",
			over(&storagev1.CSINode{}, "metadata: {name: b}, spec: {drivers: [{name: disk, allocatable: {count: 0}}]}"))},
		"no limit on attaching": {web: claims, others: volume("spec: {csi: {driver: disk}}")},
		"an unbound claim":      {web: claims, reason: "not bound"},
		"hostPath":              {web: "spec: {volumes: [{name: v, hostPath: {path: /d}}]}", reason: "hostPath"},
		"hostPath, read-only":   {web: "spec: {volumes: [{name: v, hostPath: {path: /d}}], containers: [{volumeMounts: [{name: v, readOnly: true}]}]}"},
		"an unknown volume":     {web: "spec: {volumes: [{name: v, iscsi: {}}]}", reason: "cannot judge"},

		"a budget with room":    {others: []any{budget("one", 1)}},
		"a budget without room": {others: []any{budget("one", 0)}, reason: "disruption budget one"},
		"two budgets":           {others: []any{budget("one", 1), budget("two", 1)}, reason: "two disruption budgets"},
		"no owner":              {web: "metadata: {ownerReferences: []}", reason: "no owner"},
		"not safe to evict":     {web: `metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}`, reason: "safe-to-evict"},
		"another scheduler":     {web: "spec: {schedulerName: volcano}", reason: "cannot judge"},
		"a device claim":        {web: "spec: {resourceClaims: [{name: gpu}]}", reason: "cannot judge"},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []any{aNode("a", c.a), aKeptNode("b", c.b)}
			objects = append(append(objects, c.others...), aPod("web", "a", "cpu=1,memory=1Gi", c.web))
			a := nodeIn(t, planOf(objects...), "a")
			require.Equal(t, c.reason == moves, a.Removable, a.Reason)
			if a.Removable {
				require.Contains(t, a.Moves, Move{Pod: "ns/web", To: "b"})
				return
			}
			require.Equal(t, "ns/web", a.Pod)
			require.Contains(t, a.Reason, "pod ns/web ")
			require.Contains(t, a.Reason, c.reason)
			require.Empty(t, a.Moves)
		})
	}
}
