# The upgrade Job waits for the Lease and the parent, and answers only for its own work.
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
    template:
      spec:
        containers:
          - name: shardgen
            args: [apply]
