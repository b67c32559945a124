# promtool test rules deploy/alerts.test.yaml
rule_files: [chart/files/alerts.yaml]
evaluation_interval: 30s

tests:
  - name: Each problem fires its alert once it has lasted, and clears when it ends
    interval: 1m
    input_series:
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="shard-down"}
        values: 0x9 2x19 0x240
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="writes-refused"}
        values: 0x39 2x19 0x210
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="unowned-slots"}
        values: 0x69 2x19 0x180
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="no-leader"}
        values: 0x99 2x19 0x150
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="no-replica-in-sync"}
        values: 0x129 2x19 0x120
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="node-down"}
        values: 0x159 2x19 0x90
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="coordinator-down"}
        values: 0x189 2x19 0x60
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="shape-unmet"}
        values: 0x219 2x19 0x30
    alert_rule_test:
      - {alertname: SlotwiseShardDown, eval_time: 10m}
      - alertname: SlotwiseShardDown
        eval_time: 10m30s
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise, code: shard-down}
            exp_annotations:
              summary: A shard has no primary that serves, so its keys cannot be used.
              runbook: docs/runbooks.md#slotwisesharddown
      - {alertname: SlotwiseShardDown, eval_time: 30m}
      - {alertname: SlotwiseWritesRefused, eval_time: 40m}
      - alertname: SlotwiseWritesRefused
        eval_time: 40m30s
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise, code: writes-refused}
            exp_annotations:
              summary: A primary refuses writes.
              runbook: docs/runbooks.md#slotwisewritesrefused
      - {alertname: SlotwiseWritesRefused, eval_time: 60m}
      - {alertname: SlotwiseUnownedSlots, eval_time: 70m30s}
      - alertname: SlotwiseUnownedSlots
        eval_time: 71m
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise, code: unowned-slots}
            exp_annotations:
              summary: Some slots belong to no shard, so their keys cannot be used.
              runbook: docs/runbooks.md#slotwiseunownedslots
      - {alertname: SlotwiseUnownedSlots, eval_time: 90m}
      - {alertname: SlotwiseNoLeader, eval_time: 100m30s}
      - alertname: SlotwiseNoLeader
        eval_time: 101m
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise, code: no-leader}
            exp_annotations:
              summary: No coordinator leads the cluster, so nothing can fail over.
              runbook: docs/runbooks.md#slotwisenoleader
      - {alertname: SlotwiseNoLeader, eval_time: 120m}
      - {alertname: SlotwiseNoReplicaInSync, eval_time: 134m30s}
      - alertname: SlotwiseNoReplicaInSync
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, code: no-replica-in-sync}
            exp_annotations:
              summary: A shard has no replica that could take over.
              runbook: docs/runbooks.md#slotwisenoreplicainsync
      - {alertname: SlotwiseNoReplicaInSync, eval_time: 150m}
      - {alertname: SlotwiseNodeDown, eval_time: 164m30s}
      - alertname: SlotwiseNodeDown
        eval_time: 165m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, code: node-down}
            exp_annotations:
              summary: A node does not answer.
              runbook: docs/runbooks.md#slotwisenodedown
      - {alertname: SlotwiseNodeDown, eval_time: 180m}
      - {alertname: SlotwiseCoordinatorDown, eval_time: 194m30s}
      - alertname: SlotwiseCoordinatorDown
        eval_time: 195m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, code: coordinator-down}
            exp_annotations:
              summary: A coordinator does not answer.
              runbook: docs/runbooks.md#slotwisecoordinatordown
      - {alertname: SlotwiseCoordinatorDown, eval_time: 210m}
      - {alertname: SlotwiseShapeUnmet, eval_time: 234m30s}
      - alertname: SlotwiseShapeUnmet
        eval_time: 235m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, code: shape-unmet}
            exp_annotations:
              summary: The cluster does not have the shards and replicas that were asked for.
              runbook: docs/runbooks.md#slotwiseshapeunmet
      - {alertname: SlotwiseShapeUnmet, eval_time: 240m}

  - name: A coordinator that is cut off raises no alarm while another leads, but counts without one
    interval: 1m
    input_series:
      - series: slotwise_cluster_problems{job="slotwise", instance="leader", code="shard-down"}
        values: 0x20
      - series: slotwise_cluster_problems{job="slotwise", instance="cut-off", code="shard-down"}
        values: 3x20
      - series: slotwise_coordinator_leading{job="slotwise", instance="leader"}
        values: 1x10 0x10
    alert_rule_test:
      - {alertname: SlotwiseShardDown, eval_time: 10m}
      - alertname: SlotwiseShardDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise, code: shard-down}
            exp_annotations:
              summary: A shard has no primary that serves, so its keys cannot be used.
              runbook: docs/runbooks.md#slotwisesharddown

  - name: Memory counts only on a primary that has a limit and does not evict
    interval: 1m
    input_series:
      - {series: 'slotwise_memory_used_bytes{job="slotwise", instance="full"}', values: 95x10}
      - {series: 'slotwise_memory_not_counted_bytes{job="slotwise", instance="full"}', values: 0x10}
      - {series: 'slotwise_memory_max_bytes{job="slotwise", instance="full"}', values: 100x10}
      - {series: 'slotwise_evicted_keys_total{job="slotwise", instance="full"}', values: 0x10}
      - {series: 'slotwise_primary{job="slotwise", instance="full"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{job="slotwise", instance="buffers"}', values: 95x10}
      - {series: 'slotwise_memory_not_counted_bytes{job="slotwise", instance="buffers"}', values: 10x10}
      - {series: 'slotwise_memory_max_bytes{job="slotwise", instance="buffers"}', values: 100x10}
      - {series: 'slotwise_evicted_keys_total{job="slotwise", instance="buffers"}', values: 0x10}
      - {series: 'slotwise_primary{job="slotwise", instance="buffers"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{job="slotwise", instance="unlimited"}', values: 95x10}
      - {series: 'slotwise_memory_not_counted_bytes{job="slotwise", instance="unlimited"}', values: 0x10}
      - {series: 'slotwise_memory_max_bytes{job="slotwise", instance="unlimited"}', values: 0x10}
      - {series: 'slotwise_evicted_keys_total{job="slotwise", instance="unlimited"}', values: 0x10}
      - {series: 'slotwise_primary{job="slotwise", instance="unlimited"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{job="slotwise", instance="cache"}', values: 99x10}
      - {series: 'slotwise_memory_not_counted_bytes{job="slotwise", instance="cache"}', values: 0x10}
      - {series: 'slotwise_memory_max_bytes{job="slotwise", instance="cache"}', values: 100x10}
      - {series: 'slotwise_evicted_keys_total{job="slotwise", instance="cache"}', values: 0+5x10}
      - {series: 'slotwise_primary{job="slotwise", instance="cache"}', values: 1x10}
      - {series: 'slotwise_memory_used_bytes{job="slotwise", instance="replica"}', values: 99x10}
      - {series: 'slotwise_memory_not_counted_bytes{job="slotwise", instance="replica"}', values: 0x10}
      - {series: 'slotwise_memory_max_bytes{job="slotwise", instance="replica"}', values: 100x10}
      - {series: 'slotwise_evicted_keys_total{job="slotwise", instance="replica"}', values: 0x10}
      - {series: 'slotwise_primary{job="slotwise", instance="replica"}', values: 0x10}
    alert_rule_test:
      - alertname: SlotwiseMemoryNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, instance: full}
            exp_annotations:
              summary: full uses 95% of maxmemory, and evicts nothing.
              runbook: docs/runbooks.md#slotwisememorynearlimit

  - name: A certificate is reported 14 days before it expires
    interval: 1m
    input_series:
      - series: slotwise_certificate_expiry_timestamp_seconds{job="slotwise", instance="13-days"}
        values: 1123200x30
      - series: slotwise_certificate_expiry_timestamp_seconds{job="slotwise", instance="15-days"}
        values: 1296000x30
    alert_rule_test:
      - alertname: SlotwiseCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: slotwise, instance: 13-days}
            exp_annotations:
              summary: A certificate of 13-days expires within 14 days.
              runbook: docs/runbooks.md#slotwisecertificateexpiring

  - name: Metrics are absent when the last coordinator of this job goes
    interval: 1m
    input_series:
      - series: slotwise_cluster_problems{job="slotwise", instance="a", code="no-leader"}
        values: 0x5 stale
      - series: slotwise_cluster_problems{job="slotwise", instance="b", code="no-leader"}
        values: 0x10 stale
      - series: slotwise_cluster_problems{job="another", instance="c", code="no-leader"}
        values: 0x20
    alert_rule_test:
      - {alertname: SlotwiseMetricsAbsent, eval_time: 10m}
      - alertname: SlotwiseMetricsAbsent
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, job: slotwise}
            exp_annotations:
              summary: No coordinator can be scraped, so the cluster's other alerts cannot fire.
              runbook: docs/runbooks.md#slotwisemetricsabsent
