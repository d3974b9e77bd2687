# Alert rules for the Prometheus operator. The spec of rules.yaml is also a plain rule file.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rules.yaml
