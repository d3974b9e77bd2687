# kubectl-get.yaml is this Deployment, with what an API server adds.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux
  namespace: flux-system
  labels: {app: flux}
spec:
  selector:
    matchLabels: {app: flux}
  template:
    metadata:
      labels: {app: flux}
    spec:
      serviceAccountName: flux
      containers:
        - name: manager
          image: registry.example/fluxcd/helm-controller:v1.5.0
          imagePullPolicy: IfNotPresent
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          livenessProbe:
            httpGet: {path: /healthz, port: 9440}
            timeoutSeconds: 7
      volumes:
        - name: keys
          secret: {secretName: keys, defaultMode: 0400}
        - name: ca
          configMap: {name: ca}
        - name: info
          downwardAPI:
            items:
              - path: labels
                fieldRef: {fieldPath: metadata.labels}
