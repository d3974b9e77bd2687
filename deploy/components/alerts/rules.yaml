apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: shardgen
spec:
  groups:
    - name: shardgen
      rules:
        # From the CronJob's times, as kube-state-metrics has them by default. One that has never succeeded has only its creation.
        # Or from the Kustomization shardgen-health, as flux2-monitoring-example and flux-operator export it.
        - alert: ShardgenCheckFailing
          expr: |
            time() - max by (namespace) (
              kube_cronjob_status_last_successful_time{cronjob="shardgen"} or kube_cronjob_created{cronjob="shardgen"}
            ) > 10 * 60
            or max by (namespace) (label_replace(
              max_over_time(gotk_resource_info{name="shardgen-health", ready="False"}[2m])
                or max_over_time(flux_resource_info{name="shardgen-health", ready="False"}[2m]),
              "namespace", "$1", "exported_namespace", "(.+)"
            ))
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "The runs of shardgen in {{ $labels.namespace }} keep failing, or do not start."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#check-failing
        - alert: ShardgenMetricsAbsent
          expr: |
            absent(
              kube_cronjob_created{cronjob="shardgen"}
              or gotk_resource_info{name="shardgen-health"} or flux_resource_info{name="shardgen-health"}
            )
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "Prometheus has no series on shardgen's runs, so ShardgenCheckFailing cannot fire."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#metrics-absent
        # From the controllers' own metrics. A wait is recorded when it ends, so the second half is for a queue that stands still.
        - alert: ShardgenLongQueueWait
          expr: |
            (
              sum by (namespace, pod, name) (rate(workqueue_queue_duration_seconds_sum[10m]))
                / sum by (namespace, pod, name) (rate(workqueue_queue_duration_seconds_count[10m])) > 60
              or sum by (namespace, pod, name) (workqueue_depth) > 0
                unless sum by (namespace, pod, name) (rate(workqueue_queue_duration_seconds_count[10m])) > 0
            ) and on (namespace, pod, name) workqueue_depth{
              pod=~"(flux|source|kustomize|helm|image)-.+",
              name=~"helm(release|chart|repository)|kustomization|(git|oci)repository|bucket|image(repository|policy|updateautomation)|artifactgenerator"
            }
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "In {{ $labels.pod }}, each {{ $labels.name }} waits over a minute for a worker."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#long-queue-wait
        # The rest need a Pushgateway, and stay quiet without one.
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
        - alert: ShardgenObjectsSplit
          expr: shardgen_objects{verdict="split"} > 0
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} Flux objects lack the key of their repository."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#split
        - alert: ShardgenObjectsContested
          expr: shardgen_objects{verdict="contested"} > 0
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} Flux objects have two controllers."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#contested
        - alert: ShardgenShardKeepsStopping
          expr: increase(shardgen_heals_total[6h]) >= 3
          labels:
            severity: warning
          annotations:
            summary: "Shard {{ $labels.shard }} has had to be healed again and again."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#stopped-shard
        - alert: ShardgenDriftKeepsReturning
          expr: increase(shardgen_drift_repairs_total[1h]) >= 3
          labels:
            severity: warning
          annotations:
            summary: "Something keeps changing shard {{ $labels.shard }}."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#drift-keeps-returning
        - alert: ShardgenChangePending
          expr: shardgen_shard_pending_seconds > 60 * 60
          labels:
            severity: warning
          annotations:
            summary: "Shard {{ $labels.shard }} has waited over an hour for its change."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#change-pending
        - alert: ShardgenRolloutHeld
          expr: shardgen_rollout_held == 1
          labels:
            severity: warning
          annotations:
            summary: "A revision failed, and the shards are held on their last good spec."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#rollout-held
        # A Pushgateway forgets on a restart, hence the day. The second half is for runs that have never succeeded.
        - alert: ShardgenNotRunning
          expr: |
            time() - max by (namespace, policy) (max_over_time(shardgen_last_success_timestamp_seconds[1d])) > 30 * 60
            or max by (namespace, policy) (shardgen_apply_success unless on (namespace, policy) shardgen_last_success_timestamp_seconds)
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "shardgen has not finished a run for over 30 minutes."
            runbook_url: https://github.com/flux-shardgen/shardgen/blob/main/docs/runbook.md#shardgen-not-running
