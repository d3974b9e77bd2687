# A health check has no clock, and Flux lets no Kustomization check itself. So Flux
# dates this one's conditions every minute, and each run dates an annotation on it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shardgen-clock
spec:
  interval: 1m
  path: ./shardgen/base/components/health/empty
  prune: false
  sourceRef:
    kind: GitRepository
    name: flux-system
