# For promtool. Its clock starts at zero, and a sample comes each minute.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: snug_workload_last_oom_kill_timestamp_seconds{namespace="shop", workload_type="deployment", workload="web", container="app", label_team="checkout"}
        values: _x10 600+0x60
      - series: snug_workload_suspected_leak{namespace="shop", workload_type="deployment", workload="web", container="app", label_team="checkout"}
        values: 0+0x10 1+0x60
      - series: snug_workload_harmful_change{namespace="shop", workload_type="deployment", workload="web", container="app", label_team="checkout", sign="throttling"}
        values: _x10 1+0x10 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: SnugOOMKill}
      - {eval_time: 5m, alertname: SnugSuspectedLeak}
      - {eval_time: 5m, alertname: SnugHarmfulChange}
      - eval_time: 12m
        alertname: SnugOOMKill
        exp_alerts:
          - exp_labels: &web {severity: warning, namespace: shop, workload_type: deployment, workload: web, container: app, label_team: checkout}
            exp_annotations:
              summary: app of deployment/web in shop ran out of memory
              description: "See: snug explain -n shop deployment/web"
      - eval_time: 12m
        alertname: SnugSuspectedLeak
        exp_alerts:
          - exp_labels: *web
            exp_annotations:
              summary: app of deployment/web in shop seems to leak memory
              description: Its memory grew steadily until each kill, so snug has stopped raising it.
      - eval_time: 12m
        alertname: SnugHarmfulChange
        exp_alerts:
          - exp_labels: {<<: *web, sign: throttling}
            exp_annotations:
              summary: "Lowering app of deployment/web in shop did harm: throttling"
              description: "See: snug explain -n shop deployment/web"
      - {eval_time: 30m, alertname: SnugOOMKill}
      - {eval_time: 30m, alertname: SnugHarmfulChange}

  # Of those that are not sampled, only the one that should be is stale.
  - interval: 1m
    input_series:
      - {series: 'snug_workload_last_sample_timestamp_seconds{namespace="shop", workload_type="deployment", workload="web"}', values: 0+0x90}
      - {series: 'snug_workload_pods{namespace="shop", workload_type="deployment", workload="web"}', values: 2+0x90}
      - {series: 'snug_workload_last_sample_timestamp_seconds{namespace="shop", workload_type="deployment", workload="well"}', values: 0+60x90}
      - {series: 'snug_workload_pods{namespace="shop", workload_type="deployment", workload="well"}', values: 2+0x90}
      - {series: 'snug_workload_last_sample_timestamp_seconds{namespace="shop", workload_type="deployment", workload="idle"}', values: 0+0x90}
      - {series: 'snug_workload_pods{namespace="shop", workload_type="deployment", workload="idle"}', values: 0+0x90}
      - {series: 'snug_workload_last_sample_timestamp_seconds{namespace="shop", workload_type="cronjob", workload="nightly"}', values: 0+0x90}
      - {series: 'snug_workload_pods{namespace="shop", workload_type="cronjob", workload="nightly"}', values: 0.1+0x90}
    alert_rule_test:
      - {eval_time: 70m, alertname: SnugAdviceStale}
      - eval_time: 80m
        alertname: SnugAdviceStale
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, workload_type: deployment, workload: web}
            exp_annotations:
              summary: The advice for deployment/web in shop is stale
              description: It wants pods, and none has been sampled for over an hour. See its pods, and snug status.

  - interval: 1m
    input_series:
      - {series: 'snug_node_last_report_timestamp_seconds{node="quiet"}', values: 0+0x30}
      - {series: 'snug_node_last_report_timestamp_seconds{node="well"}', values: 0+60x30}
      - {series: snug_aggregator_omitted_containers, values: 0+0x30 stale}
    alert_rule_test:
      - {eval_time: 12m, alertname: SnugNodeSilent}
      - eval_time: 20m
        alertname: SnugNodeSilent
        exp_alerts:
          - exp_labels: {severity: warning, node: quiet}
            exp_annotations:
              summary: The agent on quiet has stopped reporting
              description: Its pods' usage and OOM kills are not seen. See snug status.
      - {eval_time: 40m, alertname: SnugAggregatorDown}
      - eval_time: 50m
        alertname: SnugAggregatorDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No active snug aggregator is being scraped
              description: All advice is going stale, and snug's other alerts cannot fire. See snug status.
