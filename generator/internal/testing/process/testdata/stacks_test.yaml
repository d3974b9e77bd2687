# The page, over the series that each stack exports. In each case the runs fail from 20m to 40m.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: kube-prometheus-stack's defaults, which export CronJobs and no Flux object
    interval: 1m
    input_series:
      - {series: 'kube_cronjob_created{job="kube-state-metrics", namespace="flux-system", cronjob="shardgen"}', values: 0x60}
      - {series: 'kube_cronjob_status_last_successful_time{job="kube-state-metrics", namespace="flux-system", cronjob="shardgen"}', values: 0+60x20 1200x18 2400+60x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 37m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="ShardgenCheckFailing", severity="critical", namespace="flux-system"}', value: 1}]
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 45m, exp_samples: []}

  - name: flux2-monitoring-example, which exports no CronJob, and whose scrape can meet a reconcile
    interval: 1m
    input_series:
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="True"}', values: 1x23 stale _x17 1x18}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="False"}', values: _x24 1x2 stale 1x13 stale}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="Unknown"}', values: _x27 1 stale}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="apps", ready="False"}', values: 1x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 25m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="ShardgenCheckFailing", severity="critical", namespace="flux-system"}', value: 1}]
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 45m, exp_samples: []}

  - name: flux-operator's metrics
    interval: 1m
    input_series:
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="True"}', values: 1x23 stale _x17 1x18}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="False"}', values: _x24 1x2 stale 1x13 stale}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="Unknown"}', values: _x27 1 stale}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="apps", ready="False"}', values: 1x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 25m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="ShardgenCheckFailing", severity="critical", namespace="flux-system"}', value: 1}]
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 45m, exp_samples: []}

  - name: all of them at once page once
    interval: 1m
    input_series:
      - {series: 'kube_cronjob_created{job="kube-state-metrics", namespace="flux-system", cronjob="shardgen"}', values: 0x60}
      - {series: 'kube_cronjob_status_last_successful_time{job="kube-state-metrics", namespace="flux-system", cronjob="shardgen"}', values: 0+60x20 1200x18 2400+60x20}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="True"}', values: 1x23 stale _x17 1x18}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="False"}', values: _x24 1x2 stale 1x13 stale}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="Unknown"}', values: _x27 1 stale}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="apps", ready="False"}', values: 1x60}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="True"}', values: 1x23 stale _x17 1x18}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="False"}', values: _x24 1x2 stale 1x13 stale}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="shardgen-health", ready="Unknown"}', values: _x27 1 stale}
      - {series: 'flux_resource_info{kind="Kustomization", namespace="flux-system", exported_namespace="flux-system", name="apps", ready="False"}', values: 1x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 37m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="ShardgenCheckFailing", severity="critical", namespace="flux-system"}', value: 1}]

  - name: the series end, and only those of other objects are left
    interval: 1m
    input_series:
      - {series: 'kube_cronjob_created{cronjob="backup"}', values: 0x60}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="shardgen-health", ready="True"}', values: 1x19 stale}
      - {series: 'gotk_resource_info{customresource_kind="Kustomization", namespace="monitoring", exported_namespace="flux-system", name="apps", ready="True"}', values: 1x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 37m
        exp_samples: [{labels: 'ALERTS{alertstate="firing", alertname="ShardgenMetricsAbsent", severity="warning"}', value: 1}]
