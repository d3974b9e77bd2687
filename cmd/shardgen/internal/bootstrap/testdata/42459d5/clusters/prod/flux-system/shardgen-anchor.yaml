# Written by "shardgen bootstrap". It grants nothing, and owns the shards: Kubernetes
# deletes them with it. Remove it only together with the parents' selector.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgen-default-anchor
  labels:
    # "flux uninstall" deletes what has this label.
    app.kubernetes.io/part-of: flux
rules: []
