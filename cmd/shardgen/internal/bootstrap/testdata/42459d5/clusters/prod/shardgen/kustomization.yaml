# The overlay is not listed: the Flux Kustomization in this file applies it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - flux-kustomization.yaml
