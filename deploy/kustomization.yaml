# The base. An overlay gives it a namespace, an image, a policy and a bundle.
# Make your changes there: an upgrade of shardgen replaces this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - rbac.yaml
  - cronjob.yaml
  - job.yaml
labels:
  - pairs:
      app.kubernetes.io/name: shardgen
configMapGenerator:
  - name: shardgen-policy
  - name: shardgen-bundle
  - name: shardgen-settings
    literals:
      - SHARDGEN_POLICY=/etc/shardgen/policy/policy.yaml
      - SHARDGEN_BUNDLE=/etc/shardgen/bundle
      - SHARDGEN_SETTLE=30s
      # A shard that has hung is then found, and restarted, within two minutes.
      - SHARDGEN_PING_TIMEOUT=30s
generatorOptions:
  annotations:
    # Flux's CRDs hold text that postBuild takes for variables. And a changed
    # variable would not change the hash, so the upgrade Job would not run.
    kustomize.toolkit.fluxcd.io/substitute: disabled
# The pod spec stands once, in the CronJob.
replacements:
  - source:
      kind: CronJob
      name: shardgen
      fieldPath: spec.jobTemplate.spec
    targets:
      - select:
          kind: Job
          name: shardgen-upgrade
        fieldPaths:
          - spec
# Unlike patches, transformers run after replacements.
transformers:
  - job-args.yaml
