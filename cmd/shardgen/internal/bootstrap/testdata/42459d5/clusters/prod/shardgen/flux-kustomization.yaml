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
  timeout: 26m
  path: ./clusters/prod/shardgen/overlay
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  healthChecks:
    - apiVersion: batch/v1
      kind: Job
      name: shardgen-upgrade
      namespace: flux-system
  dependsOn:
    - name: flux-system
