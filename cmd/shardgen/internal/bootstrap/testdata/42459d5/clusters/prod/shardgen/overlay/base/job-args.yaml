# The upgrade Job has longer than a scheduled run. It waits for the Lease and the
# parent, and answers only for its own work.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: upgrade-args
patch: |
  apiVersion: batch/v1
  kind: Job
  metadata:
    name: shardgen-upgrade
  spec:
    # Outlasts SHARDGEN_TIMEOUT.
    activeDeadlineSeconds: 1500
    template:
      spec:
        containers:
          - name: shardgen
            args: [apply]
