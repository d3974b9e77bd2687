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
      - {series: shardgen_rollout_held, values: 0x24}
      - {series: shardgen_last_success_timestamp_seconds, values: 0+300x24}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[2h])", eval_time: 2h, exp_samples: []}

  - name: one check is enough to raise what it found
    interval: 5m
    input_series:
      - {series: 'shardgen_shard_up{shard="a"}', values: 1 0}
      - {series: 'shardgen_objects{verdict="unserved"}', values: 0 150}
      - {series: 'shardgen_objects{verdict="frozen"}', values: 0 1}
      - {series: shardgen_rollout_held, values: 0 1}
      - {series: shardgen_last_success_timestamp_seconds, values: 0 0}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="ShardgenShardDown"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsUnserved"}', value: 1}
          - {labels: '{alertname="ShardgenObjectsFrozen"}', value: 1}
          - {labels: '{alertname="ShardgenRolloutHeld"}', value: 1}

  - name: drift returns on every run, and then the runs stop
    interval: 5m
    input_series:
      - {series: 'shardgen_drift_repairs_total{shard="a"}', values: 0+1x4 4x20}
      - {series: shardgen_last_success_timestamp_seconds, values: 0+300x4 1200x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ShardgenDriftKeepsReturning"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: '{alertname="ShardgenNotRunning"}', value: 1}]

  - name: shardgen has never run
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ShardgenNotRunning"}', value: 1}]
