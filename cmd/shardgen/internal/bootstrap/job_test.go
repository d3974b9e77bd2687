package bootstrap

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// confined keeps Flux to some nodes, under a quota, in a namespace that injects sidecars.
const confined = `patches:
- target: {kind: Deployment}
  patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: all}
    spec:
      template:
        metadata:
          labels: {sidecar.istio.io/inject: "false", cost-centre: "42", app.kubernetes.io/version: v2.8.0}
          annotations: {config.linkerd.io/skip-outbound-ports: "443", dynatrace.com/inject: "false", vault.hashicorp.com/agent-inject: "true"}
        spec:
          nodeSelector: {pool: "1"}
          priorityClassName: platform
          runtimeClassName: gvisor
          imagePullSecrets: [{name: mirror}]
          tolerations: [{key: pool, value: "1"}, {key: node.kubernetes.io/not-ready, operator: Exists}, {operator: Exists}]
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchExpressions: [{key: role, operator: In, values: ["on"]}]}]
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]
          containers:
          - name: manager
            resources: {limits: {cpu: "2", ephemeral-storage: 1Gi}, requests: {ephemeral-storage: 100Mi}}
`

func TestTheJobRunsWhereverFluxsOwnPodsDo(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: plain + confined})
	r.bootstrap()
	flux := r.commit()
	parent := decode[appsv1.Deployment](t, flux.cluster, "Deployment", "kustomize-controller").Spec.Template.Spec
	for _, job := range []corev1.PodTemplateSpec{
		decode[batchv1.Job](t, flux.overlay, "Job", "shardgen-upgrade").Spec.Template,
		decode[batchv1.CronJob](t, flux.overlay, "CronJob", "shardgen").Spec.JobTemplate.Spec.Template,
	} {
		pod := job.Spec
		assert.Equal(t, map[string]string{"pool": parent.NodeSelector["pool"], corev1.LabelOSStable: "linux"}, pod.NodeSelector)
		assert.Equal(t, &corev1.Affinity{NodeAffinity: parent.Affinity.NodeAffinity}, pod.Affinity)
		assert.Equal(t, []corev1.Toleration{
			parent.Tolerations[0], {Key: "pool", Operator: "Exists", Effect: "NoExecute"}, {Key: "role", Operator: "Exists", Effect: "NoExecute"},
			{Operator: "Exists", Effect: "NoSchedule"},
		}, pod.Tolerations)
		assert.Equal(t, parent.PriorityClassName, pod.PriorityClassName)
		assert.Equal(t, parent.RuntimeClassName, pod.RuntimeClassName)
		assert.Equal(t, parent.ImagePullSecrets, pod.ImagePullSecrets)
		assert.Equal(t, "shardgen", pod.ServiceAccountName)

		own := pod.Containers[0].Resources
		parents := parent.Containers[0].Resources
		assert.Equal(t, parents.Limits.Cpu(), own.Limits.Cpu())
		assert.Equal(t, parents.Requests.StorageEphemeral(), own.Requests.StorageEphemeral())
		assert.NotEqual(t, parents.Limits.Memory(), own.Limits.Memory())
		assert.False(t, own.Limits.Memory().IsZero() || own.Requests.Cpu().IsZero())

		assert.Equal(t, map[string]string{
			"app.kubernetes.io/name": "shardgen", "app.kubernetes.io/part-of": "flux", "cost-centre": "42", "sidecar.istio.io/inject": "false",
		}, job.Labels)
		assert.Equal(t, map[string]string{
			"config.linkerd.io/skip-outbound-ports": "443", "dynatrace.com/inject": "false",
			"sidecar.istio.io/nativeSidecar":                      "true",
			"config.alpha.linkerd.io/proxy-enable-native-sidecar": "true", "config.beta.linkerd.io/proxy-enable-native-sidecar": "true",
		}, job.Annotations)
	}
}

func TestTheJobsFileIsAWholeJobByItself(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	var job batchv1.Job
	require.NoError(t, yaml.UnmarshalStrict([]byte(read(t, r.top, overlayDir, "base/job.yaml")), &job))
	require.Len(t, job.Spec.Template.Spec.Containers, 1)
	assert.NotEmpty(t, job.Spec.Template.Spec.Containers[0].Name)
	assert.Equal(t, corev1.RestartPolicyNever, job.Spec.Template.Spec.RestartPolicy)
}

func TestTheJobInheritsAChoiceOfNodesOnlyIfItsVariablesAreKnown(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: plain + patched("Deployment", ".*", "{op: add, path: /spec/template/spec/nodeSelector, value: {pool: '${pool}'}}")})
	r.replace(gotkSync, "  prune: true", "  prune: true\n  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")
	r.bootstrap()
	assert.NotContains(t, r.commit().job().NodeSelector, "pool")

	r.write(tree{clusterDir + "/vars.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: flux-system}, data: {pool: platform}}"})
	r.bootstrap()
	assert.Equal(t, "platform", r.commit().job().NodeSelector["pool"])
}
