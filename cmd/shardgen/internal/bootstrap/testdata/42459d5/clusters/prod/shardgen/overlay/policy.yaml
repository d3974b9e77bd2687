# yaml-language-server: $schema=schema.json
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  # Labels everything that shardgen owns. Keep it once it has been applied.
  name: default
spec:
  controllers:
    - name: kustomize-controller
    - name: helm-controller
  shards:
    # shard0 and shard1, of each controller. Only 0 removes every shard.
    count: 2
  # A shard that runs out of memory gets more, up to this.
  maxMemory: 2Gi
  placement:
    # Spreads everything but what delivers Flux, and what lands in kube-system.
    objects: all
