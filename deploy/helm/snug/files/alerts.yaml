# Alerts on snug's metrics. Those about a workload carry its label_KEY labels, for routing to its team.
groups:
  - name: snug
    rules:
      - alert: SnugOOMKill
        # By its time, since a counter that first appears at 1 shows no increase.
        expr: time() - snug_workload_last_oom_kill_timestamp_seconds < 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} of {{ $labels.workload_type }}/{{ $labels.workload }} in {{ $labels.namespace }} ran out of memory"
          description: "See: snug explain -n {{ $labels.namespace }} {{ $labels.workload_type }}/{{ $labels.workload }}"
      - alert: SnugSuspectedLeak
        expr: snug_workload_suspected_leak == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} of {{ $labels.workload_type }}/{{ $labels.workload }} in {{ $labels.namespace }} seems to leak memory"
          description: "Its memory grew steadily until each kill, so snug has stopped raising it."
      - alert: SnugHarmfulChange
        expr: snug_workload_harmful_change == 1
        labels: {severity: warning}
        annotations:
          summary: "Lowering {{ $labels.container }} of {{ $labels.workload_type }}/{{ $labels.workload }} in {{ $labels.namespace }} did harm: {{ $labels.sign }}"
          description: "See: snug explain -n {{ $labels.namespace }} {{ $labels.workload_type }}/{{ $labels.workload }}"
      - alert: SnugAdviceStale
        # Built-in kinds only: nothing says when a CronJob or a custom controller should have pods.
        expr: >-
          time() - snug_workload_last_sample_timestamp_seconds{workload_type=~"deployment|statefulset|daemonset"} > 3600
          and snug_workload_pods > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The advice for {{ $labels.workload_type }}/{{ $labels.workload }} in {{ $labels.namespace }} is stale"
          description: "It wants pods, and none has been sampled for over an hour. See its pods, and snug status."
      - alert: SnugNodeSilent
        expr: time() - snug_node_last_report_timestamp_seconds > 10 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} has stopped reporting"
          description: "Its pods' usage and OOM kills are not seen. See snug status."
      - alert: SnugAggregatorDown
        # Only the active aggregator has this metric.
        expr: absent(snug_aggregator_omitted_containers)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No active snug aggregator is being scraped"
          description: "All advice is going stale, and snug's other alerts cannot fire. See snug status."
