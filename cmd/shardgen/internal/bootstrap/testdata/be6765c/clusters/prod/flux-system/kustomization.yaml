apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- gotk-components.yaml
- gotk-sync.yaml
transformers: # added by shardgen
- shardgen-parents.yaml # added by shardgen
