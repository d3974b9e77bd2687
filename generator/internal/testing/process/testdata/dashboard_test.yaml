# One shard, whose pod is replaced after 5 minutes, and whose process restarts after 10.
# Each query is named by its panel's title.
tests:
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{namespace="flux-system", pod="helm-controller-shard0-5d8f7-abcde"}', values: 0x4 stale}
      - {series: 'process_start_time_seconds{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij"}', values: _x5 300x4 600x10}
      - {series: 'process_resident_memory_bytes{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij"}', values: _x5 4096x15}
      - {series: 'process_resident_memory_bytes{namespace="other", pod="helm-controller-5d8f7-abcde"}', values: 1x20}
      - {series: 'workqueue_queue_duration_seconds_sum{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", name="helmrelease"}', values: _x5 0+80x15}
      - {series: 'workqueue_queue_duration_seconds_count{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", name="helmrelease"}', values: _x5 0+10x15}
      - {series: 'workqueue_depth{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", name="helmrelease", priority="0"}', values: _x5 2x15}
      - {series: 'workqueue_depth{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", name="helmrelease", priority="-100"}', values: _x5 5x15}
      - {series: 'controller_runtime_active_workers{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", controller="helmrelease"}', values: _x5 3x15}
      - {series: 'controller_runtime_max_concurrent_reconciles{namespace="flux-system", pod="helm-controller-shard0-5d8f7-fghij", controller="helmrelease"}', values: _x5 4x15}
    promql_expr_test:
      - {expr: <Wait for a worker>, eval_time: 20m, exp_samples: [{labels: '{shard="helm-controller-shard0"}', value: 8}]}
      - {expr: <Objects waiting>, eval_time: 20m, exp_samples: [{labels: '{shard="helm-controller-shard0"}', value: 7}]}
      - {expr: <Busy workers>, eval_time: 20m, exp_samples: [{labels: '{shard="helm-controller-shard0"}', value: 0.75}]}
      - {expr: <Memory>, eval_time: 20m, exp_samples: [{labels: '{shard="helm-controller-shard0"}', value: 4096}]}
      - {expr: <Restarts in the last hour>, eval_time: 20m, exp_samples: [{labels: '{shard="helm-controller-shard0"}', value: 2}]}
