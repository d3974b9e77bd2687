---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: source-controller-shard0
    shardgen.dev/policy: stock-flux
    shardgen.dev/shard: source-controller-shard0
  name: source-controller-shard0
  namespace: flux-system
spec:
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: http
  selector:
    app.kubernetes.io/name: source-controller-shard0
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shardgen.dev/key-label: sharding.fluxcd.io/key
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: source-controller-shard0
    shardgen.dev/controller: source-controller
    shardgen.dev/key: shard0
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: source-controller-shard0
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: source-controller-shard0
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: source-controller-shard0
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: source-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --storage-path=/data
        - --storage-adv-addr=source-controller-shard0.flux-system.svc.cluster.local.
        - --watch-label-selector=sharding.fluxcd.io/key=shard0
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/source-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 9090
          name: http
          protocol: TCP
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
        - mountPath: /data
          name: artifacts
      serviceAccountName: source-controller
      volumes:
      - emptyDir: {}
        name: scratch
      - emptyDir: {}
        name: artifacts
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: source-controller-shard1
    shardgen.dev/policy: stock-flux
    shardgen.dev/shard: source-controller-shard1
  name: source-controller-shard1
  namespace: flux-system
spec:
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: http
  selector:
    app.kubernetes.io/name: source-controller-shard1
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shardgen.dev/key-label: sharding.fluxcd.io/key
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: source-controller-shard1
    shardgen.dev/controller: source-controller
    shardgen.dev/key: shard1
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: source-controller-shard1
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: source-controller-shard1
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: source-controller-shard1
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: source-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --storage-path=/data
        - --storage-adv-addr=source-controller-shard1.flux-system.svc.cluster.local.
        - --watch-label-selector=sharding.fluxcd.io/key=shard1
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/source-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 9090
          name: http
          protocol: TCP
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
        - mountPath: /data
          name: artifacts
      serviceAccountName: source-controller
      volumes:
      - emptyDir: {}
        name: scratch
      - emptyDir: {}
        name: artifacts
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shardgen.dev/key-label: sharding.fluxcd.io/key
  labels:
    app.kubernetes.io/managed-by: shardgen
    app.kubernetes.io/name: kustomize-controller-shard0
    shardgen.dev/controller: kustomize-controller
    shardgen.dev/key: shard0
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: kustomize-controller-shard0
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kustomize-controller-shard0
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: kustomize-controller-shard0
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: kustomize-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --watch-label-selector=sharding.fluxcd.io/key=shard0
        - --concurrent=8
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),source-controller.flux-system.svc.cluster.local.,source-controller.flux-system.svc.cluster.local,source-watcher.flux-system.svc.cluster.local.,source-watcher.flux-system.svc.cluster.local,.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/kustomize-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      serviceAccountName: kustomize-controller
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
    app.kubernetes.io/name: kustomize-controller-shard1
    shardgen.dev/controller: kustomize-controller
    shardgen.dev/key: shard1
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: kustomize-controller-shard1
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kustomize-controller-shard1
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: kustomize-controller-shard1
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: kustomize-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --watch-label-selector=sharding.fluxcd.io/key=shard1
        - --concurrent=8
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),source-controller.flux-system.svc.cluster.local.,source-controller.flux-system.svc.cluster.local,source-watcher.flux-system.svc.cluster.local.,source-watcher.flux-system.svc.cluster.local,.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/kustomize-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      serviceAccountName: kustomize-controller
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
    app.kubernetes.io/name: helm-controller-shard0
    shardgen.dev/controller: helm-controller
    shardgen.dev/key: shard0
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard0
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard0
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: helm-controller-shard0
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: helm-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --watch-label-selector=sharding.fluxcd.io/key=shard0
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),source-controller.flux-system.svc.cluster.local.,source-controller.flux-system.svc.cluster.local,source-watcher.flux-system.svc.cluster.local.,source-watcher.flux-system.svc.cluster.local,.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/helm-controller:v1.6.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      serviceAccountName: helm-controller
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
    shardgen.dev/controller: helm-controller
    shardgen.dev/key: shard1
    shardgen.dev/policy: stock-flux
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard1
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard1
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: helm-controller-shard1
        app.kubernetes.io/part-of: flux
        shardgen.dev/controller: helm-controller
    spec:
      containers:
      - args:
        - --events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc.cluster.local./
        - --enable-leader-election
        - --watch-label-selector=sharding.fluxcd.io/key=shard1
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: HTTPS_PROXY
          value: http://proxy.example:3128
        - name: NO_PROXY
          value: $(KUBERNETES_SERVICE_HOST),source-controller.flux-system.svc.cluster.local.,source-controller.flux-system.svc.cluster.local,source-watcher.flux-system.svc.cluster.local.,source-watcher.flux-system.svc.cluster.local,.flux-system.svc.cluster.local.,.flux-system.svc.cluster.local,notification-controller.flux-system.svc.cluster.local.,notification-controller.flux-system.svc.cluster.local
        image: registry.example/fluxcd/helm-controller:v1.6.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        name: manager
        ports:
        - containerPort: 8080
          name: metrics
          protocol: TCP
        - containerPort: 9440
          name: health
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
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
            port: health
          periodSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: scratch
      serviceAccountName: helm-controller
      volumes:
      - emptyDir: {}
        name: scratch
