# An installed release, with the values and the history that one tends to have.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: app
spec:
  interval: 1h
  timeout: 10m
  chartRef: {kind: OCIRepository, name: postgres, namespace: charts}
  install: {remediation: {retries: -1}}
  upgrade: {remediation: {retries: -1}}
  valuesFrom: [{kind: Secret, name: platform-values}]
  values:
    replicas: 2
    size: 10Gi
    storageClass: replicated
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {cpu: "1", memory: 1Gi}
    parameters: {max_connections: 100, shared_buffers: 128MB, work_mem: 4MB, wal_level: logical, log_min_duration_statement: 500}
    backup: {enabled: true, schedule: "0 2 * * *", retention: 30d, destination: "s3://backups/postgres", endpoint: "https://s3.example"}
    ingress:
      enabled: true
      className: tenant
      hosts: [{host: app.tenant.example, paths: [{path: /, pathType: Prefix}]}]
      annotations: {cert-manager.io/cluster-issuer: letsencrypt}
    databases:
      orders: {owner: shop, extensions: [hstore, pg_trgm], readers: [reports, support]}
      billing: {owner: finance, extensions: [pgcrypto], readers: [reports]}
status:
  observedGeneration: 1
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: upgrade
  lastAttemptedRevision: 0.18.3
  lastAttemptedConfigDigest: sha256:2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6
  storageNamespace: tenant
  conditions:
    - type: Ready
      status: "True"
      reason: UpgradeSucceeded
      message: Helm upgrade succeeded for release tenant/app.v3 with chart postgres@0.18.3
      observedGeneration: 1
      lastTransitionTime: "2026-03-01T10:00:00Z"
    - type: Released
      status: "True"
      reason: UpgradeSucceeded
      message: Helm upgrade succeeded for release tenant/app.v3 with chart postgres@0.18.3
      observedGeneration: 1
      lastTransitionTime: "2026-03-01T10:00:00Z"
  history:
    - {name: app, namespace: tenant, version: 3, status: deployed, chartName: postgres, chartVersion: 0.18.3, appVersion: "17.2",
       firstDeployed: "2026-01-01T10:00:00Z", lastDeployed: "2026-03-01T10:00:00Z",
       digest: "sha256:4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce",
       configDigest: "sha256:2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6"}
    - {name: app, namespace: tenant, version: 2, status: superseded, chartName: postgres, chartVersion: 0.18.2, appVersion: "17.2",
       firstDeployed: "2026-01-01T10:00:00Z", lastDeployed: "2026-02-01T10:00:00Z",
       digest: "sha256:d4735e3a265e16eee03f59718b9b5d03019c07d8b6c51f90da3a666eec13ab35",
       configDigest: "sha256:2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6"}
    - {name: app, namespace: tenant, version: 1, status: superseded, chartName: postgres, chartVersion: 0.18.1, appVersion: "17.2",
       firstDeployed: "2026-01-01T10:00:00Z", lastDeployed: "2026-01-01T10:00:00Z",
       digest: "sha256:6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b",
       configDigest: "sha256:2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6"}
  inventory:
    entries:
      - {id: tenant_app__Service, v: v1}
      - {id: tenant_app-ro__Service, v: v1}
      - {id: tenant_app-credentials__Secret, v: v1}
      - {id: tenant_app-init__ConfigMap, v: v1}
      - {id: tenant_app_apps_StatefulSet, v: v1}
      - {id: tenant_app-backup_batch_CronJob, v: v1}
      - {id: tenant_app_networking.k8s.io_Ingress, v: v1}
      - {id: tenant_app_policy_PodDisruptionBudget, v: v1}
