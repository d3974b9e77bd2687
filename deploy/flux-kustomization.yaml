# Delivers shardgen's overlay, to which its path and source must lead. It belongs
# with the cluster's other Flux Kustomizations.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shardgen
  namespace: flux-system
spec:
  interval: 10m
  retryInterval: 2m
  # Outlasts the Job's deadline.
  timeout: 7m
  path: ./shardgen
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  healthChecks:
    - apiVersion: batch/v1
      kind: Job
      name: shardgen-upgrade
      namespace: flux-system
  # The alarm, which needs Flux 2.5. It takes the same source, and the same path before base/.
  components: [base/components/health]
  patches:
    - target: {group: kustomize.toolkit.fluxcd.io}
      patch: |
        - {op: replace, path: /spec/path, value: ./shardgen/base/components/health/empty}
        - {op: replace, path: /spec/sourceRef, value: {kind: GitRepository, name: flux-system}}
