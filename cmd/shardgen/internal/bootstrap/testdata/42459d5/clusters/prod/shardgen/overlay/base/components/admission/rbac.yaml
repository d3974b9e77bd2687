apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgen-admission
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    # "shardgen-" and the policy's metadata.name.
    resourceNames: [shardgen-default]
    verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shardgen-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shardgen-admission
subjects:
  - kind: ServiceAccount
    name: shardgen
