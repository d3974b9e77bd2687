# yaml-language-server: $schema=schema.json
# Every controller of a default "flux install". Its parents need a patch, which
# "shardgen bootstrap" writes and "shardgen render --parent-patch" prints.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: stock-flux
spec:
  shards:
    count: 2
  placement:
    objects: all
  maxMemory: 4Gi
  controllers:
    - name: source-controller
    - name: kustomize-controller
      concurrent: 8
    - name: helm-controller
    # Where they are installed:
    # - name: image-reflector-controller
    # - name: image-automation-controller
    # - name: source-watcher # Flux 2.9 or later
