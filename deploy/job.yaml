# Runs whenever the policy, the bundle or the image changes. It must have no
# TTL: Flux would create it again each time that it expired. Nor may it own the shards, since it is replaced.
apiVersion: batch/v1
kind: Job
metadata:
  name: shardgen-upgrade
  annotations:
    # A Job's pod is immutable, so Flux has to replace it. Only "enabled" works.
    kustomize.toolkit.fluxcd.io/force: enabled
# kustomization.yaml replaces this with the CronJob's. It makes the file a valid Job by itself.
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: shardgen
          image: shardgen
