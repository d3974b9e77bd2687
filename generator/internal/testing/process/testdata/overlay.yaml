# The baseline for render: one shard, made from Cozystack's bundle by kustomize.
resources: [../base]
nameSuffix: -KEY
patches:
  - target: {kind: "(CustomResourceDefinition|Namespace|ResourceQuota|ServiceAccount|ClusterRole|ClusterRoleBinding)"}
    patch: "{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}"
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: flux}
      spec:
        selector:
          matchLabels: {app.kubernetes.io/name: helm-controller-KEY}
        template:
          metadata:
            labels: {app.kubernetes.io/name: helm-controller-KEY}
          spec:
            hostNetwork: false
            affinity: null
            containers:
              - {name: source-controller, $patch: delete}
              - {name: kustomize-controller, $patch: delete}
              - {name: notification-controller, $patch: delete}
              - {name: source-watcher, $patch: delete}
              - name: helm-controller
                args: [--health-addr=:9796, --watch-label-selector=sharding.fluxcd.io/key=KEY]
                startupProbe: {httpGet: {path: /healthz, port: 9796}, failureThreshold: 30}
