# The base. An overlay gives it a namespace, an image, a policy and a bundle.
# Make your changes there: an upgrade of shardgen replaces this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - rbac.yaml
  - cronjob.yaml
  - job.yaml
  - flux
labels:
  - pairs:
      app.kubernetes.io/name: shardgen
configMapGenerator:
  - name: shardgen-policy
  - name: shardgen-settings
    literals:
      - SHARDGEN_POLICY=/etc/shardgen/policy/policy.yaml
      - SHARDGEN_BUNDLE=/etc/shardgen/bundle
      # The upgrade Job's; the CronJob's --timeout overrides it. The timeouts nest: startup
      # budget (5m), rollout gate (7m30s plus the shard's grace period), this one, and the Job's deadline.
      - SHARDGEN_TIMEOUT=20m
      - SHARDGEN_SETTLE=30s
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
