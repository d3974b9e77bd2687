# Written by "shardgen bootstrap". Each parent leaves objects with a key to the
# shards, and gets a startup probe. As transformers, these run after your patches.
# The one named anchor-name keeps a namePrefix or nameSuffix off the anchor.
---
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: kustomize-controller
patch: |
  - op: test
    path: /spec/template/spec/containers/0/name
    value: manager
  - op: add
    path: /spec/template/spec/containers/0/args/-
    value: --watch-label-selector=!sharding.fluxcd.io/key
  - op: add
    path: /spec/template/spec/containers/0/startupProbe
    value:
      failureThreshold: 30
      httpGet:
        path: /healthz
        port: health
      periodSeconds: 10
target:
  kind: Deployment
  name: kustomize-controller
---
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: helm-controller
patch: |
  - op: test
    path: /spec/template/spec/containers/0/name
    value: manager
  - op: add
    path: /spec/template/spec/containers/0/args/-
    value: --watch-label-selector=!sharding.fluxcd.io/key
  - op: add
    path: /spec/template/spec/containers/0/startupProbe
    value:
      failureThreshold: 30
      httpGet:
        path: /healthz
        port: health
      periodSeconds: 10
target:
  kind: Deployment
  name: helm-controller
---
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: anchor-name
patch: |
  - {op: replace, path: /metadata/name, value: shardgen-default-anchor}
target:
  kind: ClusterRole
  name: shardgen-default-anchor
