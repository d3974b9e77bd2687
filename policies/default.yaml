# yaml-language-server: $schema=schema.json
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  # Labels everything that shardgen owns. Keep it once it has been applied.
  name: default
spec:
  shards:
    # shard0 and shard1. Only 0 removes every shard.
    count: 2
  # A shard inherits its parent's variables, less those that work only in the
  # parent's pod. It keeps a proxy, with the API server bypassed, but for
  # helm and kustomize shards of a parent that reaches the API server on
  # loopback, as flux-aio does. A list written here holds for every shard.
  # env:
  #   deny: ["*_PROXY", SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
  probes:
    startup:
      # Time to open the health port. With no startup probe, liveness kills a
      # slow start after 30s, again and again.
      budget: 5m
      # A shard is seen to be up at most this long after it is.
      period: 10s
    # Left as the parent has it: a shard that hangs later should still be
    # restarted promptly.
    liveness: {}
