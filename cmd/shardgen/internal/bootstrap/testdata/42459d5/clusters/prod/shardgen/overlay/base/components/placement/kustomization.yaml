# The right to move Flux objects between shards, for a policy with spec.placement.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
