# The upgrade Job waits for the Lease and the parent, and answers only for its own
# work. It has no longer than a scheduled run, since the next of those resumes it.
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
    backoffLimit: 1
    ttlSecondsAfterFinished: null
    template:
      spec:
        containers:
          - name: shardgen
            args: [apply, --timeout=4m]
