apiVersion: v1
binaryData:
  specs.json.gz: H4sIAAAAAAAA/+xX227bRhB972fMM0mRci4oAT8YthsEqA3BUfqQwihWy5G48N46O1SjBvz3YlcXy5IvRdGkBcInG5zZM7Nnzs6BvkCL2uTSWSanNVIeWkFNCfUXWDjXxL93yjZQwwV67VYGLUMGwqtfkIJyFmoQ3ofRsoIMDLJoBIt4zAqDUD+Fn6V48ELGpLnuPudhFRgNZKDFDHWIGML74q6bIVlkDIVyIyOsWGCTz1ZQQ8JaoE0NHWa+VP/4hBfEuZtv+oFsh180uBzdYxyjHube4a698jDmnVYyhhuci07zNq7sooh1ZRN7IadxCwF9BsJax4KVs4mYw2p54mx74CFUbKbvMwgeZTxL6LWSIkBdZRBQo2RHMWAEy/bnZ8h/ntJYg9F4LRgT3J4YnhvpS4P6+1M45smTM8gtdqlSkCR8rMXU4QNOlk53BgPUv+6EG5NZtpABGs+rCxU56vvbDGJFoSzSg/xjSSgjFjFCuFCBaVXgZ2G8xtF6NqODE/WyKl4XSZq0iNCQ5waZlAy5aBo6rd+Oy/jK8rxFobm9/zpOX/+I/a6VkG/nevq4IE537OY5LtHypkTL7OvRyDpWcyUTj3sdFnvvtAhLWUjdBUYqtJNCF6MEJ52VHRFaPj2B2wy8I35A1PZOrYQ9LieOGNINszg1dtJFPU/PJ9BneySniz9xdHx89DYDtMv98jcfr6fvry5/uz67uvwwOTu/hAyWQnf4EzkTtTBXqJsbnO/+nwhu130nPRf3m6vv93qbftoiQQ0fp+epOGFwHUlMatTKKA7rt2EcxSXwuhpfqShcwt87DOuo9B3UUJUmrdRN5klK7LONVq9cZ/kJwZoY23Q9YuNTJ1ot0WIIE3Kz9D7jrN8hp2eyyV3T+yesp/aA7z71KBr1EkZMWj0OkYFHUq75gNLZJkA9jk+QBXHn/2lbR5hVmcFcKN0RTlvC0DrdQH1S9psHOem0nmx38Pv5teMJYYi2FlliJKNsEv47EhInBw2XcWXSUkk8kzLSfL0mPzlG2ihMgnGxiv3zKm2bG5SEcSn2SZ8LwhAuUDRaWdwhvynLNRnchbRo4i20ngl5N5jwYMKDCQ8mPJjwYMKDCX9jE56JgDEnrc147XE5fpuXVV6Op9VJ/epN/erHT6noo7uz+sq/pKv/2MSrb2fi1Xdi4tVXMfEj9gYT/xdNvBpMfDDxwcT/nybe9z/8FQAA//9f4xzN6BYAAA==
data:
  format: '1'
  inventory: '{"entries":[{"id":"flux-system_flux__Service","v":"v1"},{"id":"flux-system_helm-controller-shard0-canary_helm.toolkit.fluxcd.io_HelmRelease","v":"v2"},{"id":"flux-system_helm-controller-shard0_apps_Deployment","v":"v1"},{"id":"flux-system_helm-controller-shard1-canary_helm.toolkit.fluxcd.io_HelmRelease","v":"v2"},{"id":"flux-system_helm-controller-shard1_apps_Deployment","v":"v1"},{"id":"flux-system_notification-controller__Service","v":"v1"}]}'
  state: '{"shards":{"helm-controller-shard0":{"applied":"4cd6ccdd3a44e96e","deny":["HTTPS_PROXY","HTTP_PROXY","ALL_PROXY","NO_PROXY","SOURCE_*_LOCALHOST","KUBERNETES_SERVICE_*"]},"helm-controller-shard1":{"applied":"e0e90514d07ad41c","deny":["HTTPS_PROXY","HTTP_PROXY","ALL_PROXY","NO_PROXY","SOURCE_*_LOCALHOST","KUBERNETES_SERVICE_*"]}},"settled":{"flux-system_flux__Service":"1e523a544ee114c8","flux-system_helm-controller-shard0-canary_helm.toolkit.fluxcd.io_HelmRelease":"ff42b281c391b239","flux-system_helm-controller-shard0_apps_Deployment":"a4ac398900d6cfe8","flux-system_helm-controller-shard1-canary_helm.toolkit.fluxcd.io_HelmRelease":"a866c667b9043a8f","flux-system_helm-controller-shard1_apps_Deployment":"61d7730cd2c17efc","flux-system_notification-controller__Service":"19e216727861e184"}}'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: shardgen-default-state
    shardgen.dev/policy: default
  name: shardgen-default-state
  namespace: flux-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shardgen.dev/key-label: sharding.fluxcd.io/key
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: helm-controller-shard0
    app.kubernetes.io/part-of: flux
    shardgen.dev/controller: helm-controller
    shardgen.dev/key: shard0
    shardgen.dev/policy: default
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard0
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard0
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/scrape: 'true'
      labels:
        app.kubernetes.io/name: helm-controller-shard0
        shardgen.dev/controller: helm-controller
    spec:
      containers:
      - args:
        - --metrics-addr=:7201
        - --health-addr=:7202
        - --watch-label-selector=sharding.fluxcd.io/key=shard0
        - --events-addr=http://notification-controller.flux-system.svc.cluster.local./
        - --concurrent=5
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: TZ
          value: UTC
        image: registry.example/fluxcd/helm-controller:v1.5.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: health-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 7201
          name: metrics-hc
          protocol: TCP
        - containerPort: 7202
          name: health-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: health-hc
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 10m
            memory: 32Mi
        startupProbe:
          failureThreshold: 30
          httpGet:
            path: /healthz
            port: health-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 20
      volumes:
      - emptyDir: {}
        name: scratch
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shardgen.dev/key-label: sharding.fluxcd.io/key
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: helm-controller-shard1
    app.kubernetes.io/part-of: flux
    shardgen.dev/controller: helm-controller
    shardgen.dev/key: shard1
    shardgen.dev/policy: default
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard1
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard1
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/scrape: 'true'
      labels:
        app.kubernetes.io/name: helm-controller-shard1
        shardgen.dev/controller: helm-controller
    spec:
      containers:
      - args:
        - --metrics-addr=:7201
        - --health-addr=:7202
        - --watch-label-selector=sharding.fluxcd.io/key=shard1
        - --events-addr=http://notification-controller.flux-system.svc.cluster.local./
        - --concurrent=3
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: TZ
          value: UTC
        image: registry.example/fluxcd/helm-controller:v1.5.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: health-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 7201
          name: metrics-hc
          protocol: TCP
        - containerPort: 7202
          name: health-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: health-hc
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 10m
            memory: 32Mi
        startupProbe:
          failureThreshold: 30
          httpGet:
            path: /healthz
            port: health-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 20
      volumes:
      - emptyDir: {}
        name: scratch
