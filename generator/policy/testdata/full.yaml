# Sets every field, to a value that is not its default. names excludes count, and so is absent.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: full
  labels: {team: platform}
  annotations: {note: größer 😀}
spec:
  shards:
    count: auto
    auto: {releasesPerShard: 50, min: 2, max: 4}
    keyLabel: example.com/shard
    overrides:
      shard1:
        concurrent: 12
  env:
    deny: ["*_PROXY", SOURCE_*_LOCALHOST]
    set: {TZ: Europe/Oslo}
  probes:
    startup: {budget: 1m35s, period: 5s, timeout: 2s}
    liveness: {gracePeriod: 7s, budget: 1m0s, period: 20s, timeout: 7s}
  concurrent: 6
  args: [--log-level=debug]
  resources:
    requests: {cpu: 250m}
    limits: {memory: 2Gi}
  scheduling:
    nodeSelector: {pool: flux}
    tolerations:
      - {key: pool, operator: Equal, value: flux, effect: NoExecute, tolerationSeconds: 30}
    spread: [topology.kubernetes.io/zone]
  terminationGracePeriod: 10m0s
  podLabels: {tier: shard}
  podAnnotations: {example.com/owner: platform}
  containers: {mesh: drop}
  storage: {size: 10Gi, class: fast}
  volumes: {data: emptyDir}
  patch:
    spec:
      minReadySeconds: 3
  waivers:
    - {rule: loopback-peer, reason: A sidecar is injected.}
  controllers:
    - name: helm-controller
      parent: flux-system/flux
      concurrent: 8
      overrides:
        shard0:
          concurrent: 2
  placement:
    namespaces: [tenant-*]
    namespaceSelector: tier=tenant,!frozen
    tenantLabel: example.com/tenant
    intake: tenants
    pins: {tenant-big: shard1}
    rebalance: {threshold: 0, budget: 0, cooldown: 2h0m0s}
    overrideManagers: [helm-controller]
    evacuateAfter: 30m0s
