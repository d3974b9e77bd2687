# Repairs drift, heals shards, places tenants, and checks that nothing is frozen.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shardgen
spec:
  schedule: "*/5 * * * *"
  # Under Allow, a run that stood aside for a failing one would count as a success, and silence the alert.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # Covers --timeout and the check that follows. A pod that cannot start keeps the next run out for this long.
      activeDeadlineSeconds: 360
      backoffLimit: 1
      podFailurePolicy:
        rules:
          # A retry cannot cure bad flags (2), refused input (3) or a finding (5).
          - action: FailJob
            onExitCodes:
              containerName: shardgen
              operator: In
              values: [2, 3, 5]
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
      template:
        metadata:
          labels:
            app.kubernetes.io/name: shardgen
        spec:
          serviceAccountName: shardgen
          restartPolicy: Never
          # A Service named shardgen would otherwise set SHARDGEN_* variables.
          enableServiceLinks: false
          nodeSelector:
            kubernetes.io/os: linux
          # The user id is the image's. OpenShift refuses a pod that sets one.
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: shardgen
              image: shardgen
              args: [apply, --check, --timeout=4m, --skip-if-locked, --parent-wait=0, --clear-job=shardgen-upgrade]
              envFrom:
                - configMapRef:
                    name: shardgen-settings
                    optional: true
              # Not among the settings: a pod that has lost those needs these to stand down.
              env:
                - name: SHARDGEN_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: SHARDGEN_POD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: SHARDGEN_CRONJOB
                  value: shardgen
                - name: SHARDGEN_TERMINATION_LOG
                  value: /dev/termination-log
                # The program's own code takes 35MiB more, and the process that runs kustomize up to 160MiB.
                - name: GOMEMLIMIT
                  value: 60MiB
              resources:
                requests:
                  cpu: 50m
                  memory: 64Mi
                limits:
                  memory: 256Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - name: policy
                  mountPath: /etc/shardgen/policy
                  readOnly: true
                - name: bundle
                  mountPath: /etc/shardgen/bundle
                  readOnly: true
                - name: tmp
                  mountPath: /tmp
          # A commit can prune the ConfigMaps of a pod that has yet to start. Were
          # they required, it would wait for them until its deadline.
          volumes:
            - name: policy
              configMap:
                name: shardgen-policy
                optional: true
            - name: bundle
              configMap:
                name: shardgen-bundle
                optional: true
            # For unpacking a source's artifact.
            - name: tmp
              emptyDir:
                sizeLimit: 384Mi
