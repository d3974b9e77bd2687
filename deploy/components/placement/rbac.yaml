apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgen-placement
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [patch]
  # For namespaceSelector and tenantLabel.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shardgen-placement
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shardgen-placement
subjects:
  - kind: ServiceAccount
    name: shardgen
