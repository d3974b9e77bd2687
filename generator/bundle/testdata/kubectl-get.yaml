apiVersion: v1
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-01-02T03:04:05Z"
    generation: 1
    labels:
      app: flux
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          f:selector: {}
      manager: kubectl
      operation: Apply
    name: flux
    namespace: flux-system
    resourceVersion: "212"
    uid: 00000000-0000-4000-8000-000000000001
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: flux
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        creationTimestamp: null
        labels:
          app: flux
      spec:
        containers:
        - env:
          - name: RUNTIME_NAMESPACE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
          image: registry.example/fluxcd/helm-controller:v1.5.0
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: 9440
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 7
          name: manager
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        serviceAccount: flux
        serviceAccountName: flux
        terminationGracePeriodSeconds: 30
        volumes:
        - name: keys
          secret:
            defaultMode: 256
            secretName: keys
        - configMap:
            defaultMode: 420
            name: ca
          name: ca
        - downwardAPI:
            defaultMode: 420
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.labels
              path: labels
          name: info
  status:
    fromANewerServer: 1
    replicas: 1
kind: List
metadata:
  resourceVersion: ""
