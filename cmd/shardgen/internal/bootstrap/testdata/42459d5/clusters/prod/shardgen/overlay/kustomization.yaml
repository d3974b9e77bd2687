apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: "flux-system"
resources:
  - base
components:
  - base/components/placement
  - base/components/admission
  # - base/components/alerts    # needs the Prometheus operator
  # - base/components/podmonitor # so does this
  # - base/components/dashboard # for Grafana
images:
  - name: shardgen
    newName: "registry.example/shardgen"
    newTag: "v1"
# A change to any of these renames its ConfigMap, which runs the upgrade Job again.
configMapGenerator:
  - name: shardgen-policy
    behavior: merge
    files:
      - policy.yaml
  # Any flag of "shardgen apply" can be set here, such as SHARDGEN_PUSHGATEWAY.
  - name: shardgen-settings
    behavior: merge
    literals:
      - SHARDGEN_ADOPT=false
      - "SHARDGEN_BUNDLE=cluster:Kustomization/flux-system/flux-system"
