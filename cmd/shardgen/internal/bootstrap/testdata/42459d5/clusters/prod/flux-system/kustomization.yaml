apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- gotk-components.yaml
- gotk-sync.yaml
- shardgen-anchor.yaml # added by shardgen
transformers: # added by shardgen
- shardgen-parents.yaml # added by shardgen
