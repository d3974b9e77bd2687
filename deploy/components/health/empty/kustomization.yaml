# The Flux Kustomizations shardgen-health and shardgen-clock apply nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
