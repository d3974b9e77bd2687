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
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      name: shardgen-clock
      namespace: flux-system
  healthCheckExprs:
    # Runs have been failing for three minutes.
    - apiVersion: batch/v1
      kind: CronJob
      failed: >-
        spec.suspend || has(status.lastScheduleTime) && timestamp(status.lastScheduleTime) -
        timestamp(has(status.lastSuccessfulTime) ? status.lastSuccessfulTime : metadata.creationTimestamp) > duration('3m')
      current: "true"
    # No run has ended for longer than one may take, as when the API server refuses the CronJob's Jobs.
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      failed: >-
        has(status.conditions) && status.conditions.exists(c, timestamp(c.lastTransitionTime) -
        timestamp(has(metadata.annotations) && 'shardgen.dev/last-run' in metadata.annotations ?
        metadata.annotations['shardgen.dev/last-run'] : metadata.creationTimestamp) > duration('7m'))
      current: "true"
