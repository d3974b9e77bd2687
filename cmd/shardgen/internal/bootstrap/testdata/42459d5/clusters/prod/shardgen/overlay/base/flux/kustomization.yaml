# Copies the parents into a ConfigMap. A change to them then renames it, which runs the upgrade Job.
# Only its name counts, so it is never applied: each run builds Flux's manifests from SHARDGEN_BUNDLE.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../../flux-system
configMapGenerator:
  - name: shardgen-bundle
    options:
      labels:
        shardgen.dev/follows: flux
      annotations:
        config.kubernetes.io/local-config: "true"
# A replacement needs a name that only the parent has ever had.
patches:
  - patch: |
      - {op: replace, path: /metadata/name, value: parent-of-helm-controller}
    target:
      kind: Deployment
      name: helm-controller
  - patch: |
      - {op: replace, path: /metadata/name, value: parent-of-kustomize-controller}
    target:
      kind: Deployment
      name: kustomize-controller
replacements:
  - source: {kind: Deployment, name: parent-of-helm-controller, fieldPath: spec}
    targets:
      - select: {kind: ConfigMap, name: shardgen-bundle}
        fieldPaths: [data.helm-controller]
        options: {create: true}
  - source: {kind: Deployment, name: parent-of-kustomize-controller, fieldPath: spec}
    targets:
      - select: {kind: ConfigMap, name: shardgen-bundle}
        fieldPaths: [data.kustomize-controller]
        options: {create: true}
# Flux's own objects go no further.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: drop-flux}
    target: {labelSelector: "!shardgen.dev/follows"}
    patch: "{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}"
