# Scrape every process of a cluster under one job. If that is not called slotwise, replace its name
# here, as the Helm chart does. Each `runbook` is a heading in docs/runbooks.md.
groups:
  - name: slotwise
    rules:
      # A coordinator takes the members that it cannot reach for dead, so the leader's view counts.
      - record: code:slotwise_cluster_problems:max
        expr: |
          max by (namespace, job, code) (
            slotwise_cluster_problems{job="slotwise"}
            and on (namespace, job, instance) slotwise_coordinator_leading{job="slotwise"} == 1
          )
          or max by (namespace, job, code) (slotwise_cluster_problems{job="slotwise"})

      - alert: SlotwiseShardDown
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="shard-down"} > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: A shard has no primary that serves, so its keys cannot be used.
          runbook: docs/runbooks.md#slotwisesharddown

      - alert: SlotwiseWritesRefused
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="writes-refused"} > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: A primary refuses writes.
          runbook: docs/runbooks.md#slotwisewritesrefused

      - alert: SlotwiseUnownedSlots
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="unowned-slots"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Some slots belong to no shard, so their keys cannot be used.
          runbook: docs/runbooks.md#slotwiseunownedslots

      - alert: SlotwiseNoLeader
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="no-leader"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads the cluster, so nothing can fail over.
          runbook: docs/runbooks.md#slotwisenoleader

      - alert: SlotwiseNoReplicaInSync
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="no-replica-in-sync"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A shard has no replica that could take over.
          runbook: docs/runbooks.md#slotwisenoreplicainsync

      - alert: SlotwiseNodeDown
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="node-down"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node does not answer.
          runbook: docs/runbooks.md#slotwisenodedown

      - alert: SlotwiseCoordinatorDown
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="coordinator-down"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A coordinator does not answer.
          runbook: docs/runbooks.md#slotwisecoordinatordown

      - alert: SlotwiseShapeUnmet
        expr: code:slotwise_cluster_problems:max{job="slotwise", code="shape-unmet"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cluster does not have the shards and replicas that were asked for.
          runbook: docs/runbooks.md#slotwiseshapeunmet

      - alert: SlotwiseMemoryNearLimit
        expr: |
          (slotwise_memory_used_bytes{job="slotwise"} - slotwise_memory_not_counted_bytes{job="slotwise"})
            / (slotwise_memory_max_bytes{job="slotwise"} > 0) > 0.9
          unless increase(slotwise_evicted_keys_total{job="slotwise"}[1h]) > 0
          unless slotwise_primary{job="slotwise"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory, and evicts nothing.'
          runbook: docs/runbooks.md#slotwisememorynearlimit

      - alert: SlotwiseCertificateExpiring
        expr: slotwise_certificate_expiry_timestamp_seconds{job="slotwise"} - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate of {{ $labels.instance }} expires within 14 days.
          runbook: docs/runbooks.md#slotwisecertificateexpiring

      - alert: SlotwiseMetricsAbsent
        expr: absent(slotwise_cluster_problems{job="slotwise"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No coordinator can be scraped, so the cluster's other alerts cannot fire.
          runbook: docs/runbooks.md#slotwisemetricsabsent
