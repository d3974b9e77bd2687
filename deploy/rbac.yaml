apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardgen
---
# In Flux's namespace: the shards, and what goes with them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardgen
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [get, list, create, update, patch, delete]
  # The state, the Lease, and the leader-election Leases of deleted shards.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch, delete]
  # Under OwnerReferencesPermissionEnforcement, only who may delete an object may give it an owner.
  - apiGroups: [""]
    resources: [configmaps]
    # Named after the policy's metadata.name.
    resourceNames: [shardgen-default-state]
    verbs: [delete]
  # Why a shard is down, and healing it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Standing down for a newer revision, and clearing a failed upgrade.
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [shardgen]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [shardgen-upgrade]
    verbs: [get, delete]
  # What delivers it stays on the parent.
  - apiGroups: [fluxcd.controlplane.io]
    resources: [fluxinstances]
    verbs: [get]
  # Canaries.
  - apiGroups: &flux
      - helm.toolkit.fluxcd.io
      - kustomize.toolkit.fluxcd.io
      - source.toolkit.fluxcd.io
      - source.extensions.fluxcd.io
      - image.toolkit.fluxcd.io
    resources: [helmreleases, kustomizations, gitrepositories, artifactgenerators, imagerepositories, imageupdateautomations]
    verbs: [create, update, patch, delete]
  - apiGroups: *flux
    resources:
      - helmreleases/status
      - kustomizations/status
      - gitrepositories/status
      - artifactgenerators/status
      - imagerepositories/status
      - imageupdateautomations/status
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardgen
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shardgen
subjects:
  - kind: ServiceAccount
    name: shardgen
---
# Everywhere: reading Flux's objects and the controllers that watch them, and raising Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgen
rules:
  # An Event lies in its object's namespace, and the Kustomization that delivers shardgen may be in any.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  # The two owners of all that a run creates. They are named after the policy's metadata.name.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [shardgen-default-anchor, shardgen-default-overlay]
    verbs: [get]
  # Only its CRD tells a kind that is not installed from one that is out of sight.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets, helmrepositories, helmcharts, externalartifacts]
    verbs: [get, list]
  - apiGroups: [source.extensions.fluxcd.io]
    resources: [artifactgenerators]
    verbs: [get, list]
  - apiGroups: [image.toolkit.fluxcd.io]
    resources: [imagerepositories, imagepolicies, imageupdateautomations]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shardgen
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shardgen
subjects:
  - kind: ServiceAccount
    name: shardgen
---
# It grants nothing, and owns the shards together with the anchor. Kubernetes deletes them once both have gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardgen-default-overlay
  labels:
    # "flux uninstall" deletes what has this label.
    app.kubernetes.io/part-of: flux
rules: []
