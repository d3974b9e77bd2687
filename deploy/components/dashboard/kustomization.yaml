# A Grafana dashboard of the shards and their parents. Grafana's sidecar finds it by the label.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: shardgen-dashboard
    files:
      - shardgen.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
      annotations:
        # Its variables are Grafana's.
        kustomize.toolkit.fluxcd.io/substitute: disabled
