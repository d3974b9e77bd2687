# A Flux Kustomization that is Ready only while runs succeed. It needs Flux 2.5 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - health.yaml
  - clock.yaml
