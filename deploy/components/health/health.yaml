# It stands apart from the Kustomization that delivers shardgen, so that nothing waits on it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shardgen-health
spec:
  interval: 1m
  retryInterval: 2m
  timeout: 30s
  path: ./shardgen/base/components/health/empty
  prune: false
  sourceRef:
    kind: GitRepository
    name: flux-system
  healthChecks:
    - apiVersion: batch/v1
      kind: CronJob
      name: shardgen
      namespace: flux-system
  healthCheckExprs:
    - apiVersion: batch/v1
      kind: CronJob
      # CEL has no clock here, so the latest run's start stands in for one.
      failed: >-
        spec.suspend || has(status.lastScheduleTime) && timestamp(status.lastScheduleTime) -
        timestamp(has(status.lastSuccessfulTime) ? status.lastSuccessfulTime : metadata.creationTimestamp) > duration('3m')
      current: "true"
