# Alerts on `resettle check --format prometheus` and `resettle apply --metrics-file`.
# They suit an hourly run. Give this file to Prometheus' rule_files, or use it as a PrometheusRule's spec.
groups:
  - name: resettle
    rules:
      - alert: ResettleAddOnOnOneNode
        expr: resettle_single_points_of_failure{namespace="kube-system", scope="node"} > 0
        for: 90m # so that the next run has had its chance to mend it
        labels: {severity: critical}
        annotations:
          summary: In {{ $labels.cluster }}, an add-on such as CoreDNS has every replica on one node.
          description: Run resettle check -n kube-system, and merge the plan that spreads it.

      - alert: ResettleDrainStuck
        expr: resettle_cordoned_nodes{state="stuck"} > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: In {{ $labels.cluster }}, {{ $value }} of the nodes to be emptied are stuck.
          description: The comment on the plan's pull request names each pod, and its remedy.

      # The file stays until the next plan is applied, so only a recent run counts.
      - alert: ResettleEvictionFailed
        expr: |
          sum by (cluster) (resettle_evictions{outcome="failed"}) > 0
          and on (cluster) time() - resettle_apply_last_run_timestamp_seconds < 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.cluster }}, {{ $value }} of the last plan's moves failed.
          description: The comment on the plan's pull request says why.

      - alert: ResettleReserveShort
        expr: resettle_reserve_short_pods > 0
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.cluster }}, the loss of one {{ $labels.label }} would strand pods.
          description: Run resettle advise --reserve again, and apply what it writes.

      - alert: ResettleSnapshotStale
        expr: time() - resettle_snapshot_timestamp_seconds > 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: The latest snapshot of {{ $labels.cluster }} is over three hours old.
          description: Its propose job has stopped, so the other alerts are out of date.
