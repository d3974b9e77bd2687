# Runs whenever the policy, the bundle or the image changes. It must have no
# TTL: Flux would create it again each time that it expired.
apiVersion: batch/v1
kind: Job
metadata:
  name: shardgen-upgrade
  annotations:
    # A Job's pod is immutable, so Flux has to replace it. Only "enabled" works.
    kustomize.toolkit.fluxcd.io/force: enabled
spec: {} # the CronJob's; see kustomization.yaml
