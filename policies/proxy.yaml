# yaml-language-server: $schema=schema.json
# Only one shard keeps the parent's proxy, for releases that go to other clusters.
# It places nothing: label each release with the key that it needs.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: proxy
spec:
  maxMemory: 4Gi
  env:
    deny: ["*_PROXY", SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
  shards:
    names: [local, remote]
    overrides:
      remote:
        env:
          # shardgen adds the API server and Flux's own hosts to NO_PROXY.
          deny: [SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
