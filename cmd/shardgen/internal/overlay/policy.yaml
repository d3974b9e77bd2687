# yaml-language-server: $schema=schema.json
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  # Labels everything that shardgen owns. Keep it once it has been applied.
  name: default
spec:
  shards:
    # shard0 and shard1, of each controller. Only 0 removes every shard.
    count: 2
  controllers:
    - name: helm-controller
  # A shard is its parent, less whatever could not work in a pod of its own.
  # "shardgen explain" lists each difference.
  probes:
    startup:
      # Time to open the health port. With no startup probe, liveness kills a
      # slow start after 30s, again and again.
      budget: 5m
    liveness:
      # A shard that hangs is killed this soon, and not after its pod's whole
      # grace period, which is 10m for helm-controller.
      gracePeriod: 10s

  # Until there is a placement, a shard serves only what you label with its key.
  # To spread tenants, uncomment this and name their namespaces.
  # Uncomment its two components in kustomization.yaml too.
  # placement:
  #   namespaces: ["team-*"]
  #   objects: all
