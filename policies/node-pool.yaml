# yaml-language-server: $schema=schema.json
# Larger shards on nodes of their own, spread over zones.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: node-pool
spec:
  shards:
    count: 3
  placement:
    objects: all
  maxMemory: 8Gi
  concurrent: 10
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  scheduling:
    nodeSelector:
      pool: flux
    tolerations:
      - {key: pool, value: flux, effect: NoSchedule}
    spread: [topology.kubernetes.io/zone]
