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
  placement:
    # Spreads everything but what delivers Flux, and what lands in kube-system.
    objects: all
  # A shard that runs out of memory gets more, up to this.
  maxMemory: 4Gi
  # A shard inherits its parent's variables, less those on this list. It keeps
  # a proxy, with the API server bypassed, unless the parent reaches the API
  # server on loopback, as flux-aio does. A list written here holds as written.
  # env:
  #   deny: ["*_PROXY", SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
  probes:
    startup:
      # Time to open the health port. With no startup probe, liveness kills a
      # slow start after 30s, again and again.
      budget: 5m
      # A shard is seen to be up at most this long after it is.
      period: 10s
    # How long a shard may hang before it is killed. Unset, as long as its parent.
    # liveness:
    #   budget: 30s
