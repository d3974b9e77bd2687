# yaml-language-server: $schema=schema.json
# Cozystack, in place of flux-shard-operator.
apiVersion: shardgen.dev/v1
kind: ShardPolicy
metadata:
  name: cozystack
spec:
  shards:
    count: auto
  maxMemory: 4Gi
  placement:
    namespaces: ["tenant-*"]
    # The key that Cozystack gives every new tenant release.
    intake: tenants
    # Cozystack keeps writing that key back, also while a release is in flight.
    # This undoes those writes. It needs MutatingAdmissionPolicy.
    admission: true
