# The right to keep one MutatingAdmissionPolicy, for a policy with placement.admission.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
