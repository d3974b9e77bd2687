# yaml-language-server: $schema=schema.json
# Only one shard keeps the parent's proxy, for releases that go to other clusters.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: proxy
spec:
  env:
    deny: ["*_PROXY", SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
  shards:
    names: [local, remote]
    overrides:
      remote:
        env:
          # shardgen adds the API server and Flux's own hosts to NO_PROXY.
          deny: [SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]
