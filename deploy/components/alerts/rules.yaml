apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: shardgen
spec:
  groups:
    - name: shardgen
      rules:
        - alert: ShardgenShardDown
          expr: shardgen_shard_up == 0
          labels:
            severity: critical
          annotations:
            summary: "Shard {{ $labels.shard }} is down, or Ready and doing no work."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#shard-down
        - alert: ShardgenObjectsUnserved
          expr: shardgen_objects{verdict="unserved"} > 0
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} Flux objects have no running controller."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#unserved
        - alert: ShardgenObjectsFrozen
          expr: shardgen_objects{verdict="frozen"} > 0
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} Flux objects have stopped being reconciled."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#frozen
        - alert: ShardgenDriftKeepsReturning
          expr: increase(shardgen_drift_repairs_total[1h]) >= 3
          labels:
            severity: warning
          annotations:
            summary: "Something keeps changing shard {{ $labels.shard }}."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#drift-keeps-returning
        - alert: ShardgenRolloutHeld
          expr: shardgen_rollout_held == 1
          labels:
            severity: warning
          annotations:
            summary: "A revision failed, and the shards are held on their last good spec."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#rollout-held
        - alert: ShardgenNotRunning
          expr: time() - shardgen_last_success_timestamp_seconds > 30 * 60 or absent(shardgen_last_success_timestamp_seconds)
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "shardgen has not finished a run for over 30 minutes."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#shardgen-not-running
