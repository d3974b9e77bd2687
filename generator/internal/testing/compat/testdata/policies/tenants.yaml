# The fields that came between 97ca23c and be6765c.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata: {name: tenants}
spec:
  shards: {count: 3}
  heal: false
  probes:
    startup: {gracePeriod: 20s}
    liveness: {gracePeriod: 10s}
  controllers:
    - name: source-controller
      storage: {size: 10Gi, class: fast}
    - name: helm-controller
      canaryPatch: {spec: {serviceAccountName: none}}
  placement:
    namespaces: ["team-*"]
    namespaceSelector: tier=tenant
    tenantLabel: team
    objects: all
    admission: false
    weight: count
    intake: tenants
    intakeShard: true
    pins: {team-big: shard2}
    evacuateAfter: 15m
