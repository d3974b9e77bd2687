rule_files: [rules.yaml]
evaluation_interval: 5m
tests:
  - name: a healthy fleet, with one repair, raises nothing
    interval: 5m
    input_series:
      - {series: 'shardgen_shard_up{shard="a"}', values: 1x24}
      - {series: 'shardgen_objects{verdict="unserved"}', values: 0x24}
      - {series: 'shardgen_objects{verdict="frozen"}', values: 0x24}
      - {series: 'shardgen_objects{verdict="blocked"}', values: 9x24}
      - {series: 'shardgen_drift_repairs_total{shard="a"}', values: 5x18 6x5}
      - {series: 'shardgen_heals_total{shard="a"}', values: 0x18 1x5}
      - {series: shardgen_rollout_held, values: 0x24}
      - {series: shardgen_apply_success, values: 1x24}
      - {series: 'kube_cronjob_created{cronjob="shardgen"}', values: 0x24}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="shardgen"}', values: 0+300x24}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="backup"}', values: 0x24}
      - {series: shardgen_last_success_timestamp_seconds, values: 0+300x24}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[2h])", eval_time: 2h, exp_samples: []}

  - name: one check is enough to raise what it found
    interval: 5m
    input_series:
      - {series: 'shardgen_shard_up{shard="a"}', values: 1 0}
      - {series: 'shardgen_objects{verdict="unserved"}', values: 0 150}
      - {series: 'shardgen_objects{verdict="frozen"}', values: 0 1}
      - {series: 'shardgen_objects{verdict="split"}', values: 0 1}
      - {series: 'shardgen_objects{verdict="contested"}', values: 0 1}
      - {series: shardgen_rollout_held, values: 0 1}
      - {series: shardgen_last_success_timestamp_seconds, values: 0 0}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardgenShardDown"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsUnserved"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsFrozen"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsSplit"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsContested"}', value: 1}
          - {labels: '{alertname="ShardgenRolloutHeld"}', value: 1}

  - name: drift returns on every run, and then the runs stop
    interval: 5m
    input_series:
      - {series: 'shardgen_drift_repairs_total{shard="a"}', values: 0+1x4 4x20}
      - {series: shardgen_last_success_timestamp_seconds, values: 0+300x4 1200x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ShardgenDriftKeepsReturning"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 90m
        exp_samples: [{labels: '{alertname="ShardgenNotRunning"}', value: 1}]

  - name: a shard is healed every half hour
    interval: 5m
    input_series:
      - {series: 'shardgen_heals_total{shard="a"}', values: 0x5 1x5 2x5 3x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 1h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 95m
        exp_samples: [{labels: '{alertname="ShardgenShardKeepsStopping"}', value: 1}]

  - name: with no Pushgateway, only failing runs page, and a success ends that
    interval: 5m
    input_series:
      - {series: 'kube_cronjob_created{cronjob="shardgen"}', values: 0x24}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="shardgen"}', values: 0+300x12 3600x5 5700+300x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 70m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 80m
        exp_samples: [{labels: '{alertname="ShardgenCheckFailing"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 100m
        exp_samples: []

  - name: the CronJob has never succeeded
    interval: 5m
    input_series:
      - {series: 'kube_cronjob_created{cronjob="shardgen"}', values: 0x6}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ShardgenCheckFailing"}', value: 1}]

  - name: runs push, and none has ever succeeded
    interval: 5m
    input_series:
      - {series: 'shardgen_apply_success', values: 0x6}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ShardgenNotRunning"}', value: 1}]

  - name: pushes stop arriving, which pages for a day and not for ever
    interval: 5m
    input_series:
      - {series: 'shardgen_last_success_timestamp_seconds', values: 0+300x4}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 2h
        exp_samples: [{labels: '{alertname="ShardgenNotRunning"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 25h
        exp_samples: []

  - name: a change is a warning once it has been pending for an hour, and until it is made
    interval: 5m
    input_series:
      - {series: 'shardgen_shard_pending_seconds{shard="a"}', values: 0+300x14 0x2}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="ShardgenChangePending"}', eval_time: 1h, exp_samples: []}
      - expr: ALERTS{alertname="ShardgenChangePending"}
        eval_time: 65m
        exp_samples: [{labels: 'ALERTS{alertname="ShardgenChangePending", alertstate="firing", severity="warning", shard="a"}', value: 1}]
      - {expr: 'ALERTS{alertname="ShardgenChangePending"}', eval_time: 80m, exp_samples: []}

  - name: a slow queue and one that stands still are warnings, but not a quick one, an idle one or another program's
    interval: 1m
    input_series:
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="helm-controller-slow", name="helmrelease"}', values: 0+900x30}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="helm-controller-slow", name="helmrelease"}', values: 0+10x30}
      - {series: 'workqueue_depth{namespace="flux-system", pod="helm-controller-slow", name="helmrelease", priority="0"}', values: 8x30}
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="kustomize-controller-still", name="kustomization"}', values: 5x30}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="kustomize-controller-still", name="kustomization"}', values: 7x30}
      - {series: 'workqueue_depth{namespace="flux-system", pod="kustomize-controller-still", name="kustomization", priority="0"}', values: 3x30}
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="helm-controller-quick", name="helmrelease"}', values: 0+50x30}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="helm-controller-quick", name="helmrelease"}', values: 0+10x30}
      - {series: 'workqueue_depth{namespace="flux-system", pod="helm-controller-quick", name="helmrelease", priority="0"}', values: 2x30}
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="source-controller-idle", name="bucket"}', values: 0x30}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="source-controller-idle", name="bucket"}', values: 0x30}
      - {series: 'workqueue_depth{namespace="flux-system", pod="source-controller-idle", name="bucket", priority="0"}', values: 0x30}
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="s3-controller-other", name="bucket"}', values: 0+900x30}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="s3-controller-other", name="bucket"}', values: 0+10x30}
      - {series: 'workqueue_depth{namespace="flux-system", pod="s3-controller-other", name="bucket", priority="0"}', values: 8x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"}', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, severity, pod) (ALERTS{alertstate="firing", alertname!="ShardgenMetricsAbsent"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ShardgenLongQueueWait", severity="warning", pod="helm-controller-slow"}', value: 1}
          - {labels: '{alertname="ShardgenLongQueueWait", severity="warning", pod="kustomize-controller-still"}', value: 1}
