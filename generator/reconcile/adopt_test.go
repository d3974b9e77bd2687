package reconcile_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/manifest"
	"github.com/flux-shardgen/shardgen/generator/internal/owner"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

// operatorShard makes a shard as Cozystack's operator does: a clone of the
// parent's container, proxy and all.
func (w *world) operatorShard(key string) {
	w.Helper()
	name, parent := "helm-controller-"+key, w.bundle.Deployments[0].Spec.Template.Spec.DeepCopy()
	c := flux.Container(parent, flux.HelmController)
	c.Args = flux.Args(c.Args).Set(flux.SelectorFlag, keyLabel+"="+key)
	selector := map[string]string{"app.kubernetes.io/name": name}
	d := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: selector},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: corev1.PodSpec{Containers: []corev1.Container{*c}, Volumes: parent.Volumes}},
	}}
	d.SetGroupVersionKind(manifest.DeploymentKind)
	d.Labels = map[string]string{"app.kubernetes.io/managed-by": owner.Operator, "sharding.fluxcd.io/role": "shard"}
	require.NoError(w, w.box.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(manifest.ToObject(d)), client.FieldOwner(owner.Operator)))
	w.await()
}

func (w *world) assertAdopted(before *appsv1.Deployment) {
	w.Helper()
	var after appsv1.Deployment
	require.NoError(w, w.box.Client.Get(w.Context(), client.ObjectKeyFromObject(before), &after))
	assert.Equal(w, before.UID, after.UID)
	assert.Equal(w, 2, w.node.Starts(before.Name), "one rollout")
	assert.Equal(w, "shardgen", after.Labels["app.kubernetes.io/managed-by"])
	assert.False(w, slices.ContainsFunc(after.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == owner.Operator }))
}

func TestAdoption(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	for _, key := range []string{"shard0", "shard1", "shard2"} {
		w.operatorShard(key)
	}
	before := w.shard(shard0)
	require.Contains(t, w.env(shard0), "HTTPS_PROXY")
	w.release("apps/web", "shard1")
	operator := impostor(before, owner.Operator)
	operator.Labels, operator.Spec.Replicas = nil, new(int32(1))
	operator.Spec.Template.Spec.Containers = []corev1.Container{{Name: "operator", Image: "registry.example/flux-shard-operator:v1"}}
	operator.Spec.Selector.MatchLabels["app.kubernetes.io/name"], operator.Spec.Template.Labels["app.kubernetes.io/name"] = "operator", "operator"
	w.create(operator)

	w.failing("pass --adopt", one)
	w.options.Adopt = true
	w.failing("flux-shard-operator is running", one)
	w.options.DryRun = true
	assert.NotEmpty(t, change(t, w.failing("flux-shard-operator is running", one), shard0).Diff, "it can be previewed all the same")
	w.options.DryRun = false
	assert.Empty(t, w.written())

	w.edit(owner.Operator, "kubectl", `{"spec":{"replicas":0}}`)
	assert.Equal(t, "adopted", change(t, w.diff(one), shard0).Reason)
	w.apply(one)
	w.assertAdopted(before)
	assert.NotContains(t, w.env(shard0), "HTTPS_PROXY")
	assert.NotContains(t, w.env(shard1), "HTTPS_PROXY", "a shard beyond the count drains")
	assert.Nil(t, w.shard(shard2), "and an empty one is pruned")

	w.options.Adopt = false
	assert.False(t, w.apply(one).Changed())
}

// These are the steps of docs/migration.md.
func TestAMigrationLeavesNoReleaseUnserved(t *testing.T) {
	parallel(t)
	const bridge = "helm-controller-" + intake
	w := newWorld(t)
	w.operatorShard("shard0")
	w.operatorShard("shard1")
	w.release("tenant-a/old", "shard1")
	w.apply("shards: {names: [" + intake + "]}")
	w.node.OnChange(func(up []*appsv1.Deployment, _ int) { assert.LessOrEqual(t, len(serving(up, intake)), 1) })

	installing := w.release("tenant-a/new", intake)
	w.report(installing, inFlight)
	w.options.Adopt = true
	w.failing("OOMKilled", two, placing(), faulty(sandbox.OOM))
	assert.Equal(t, []string{bridge}, w.servers(intake), "a failed adoption leaves the bridge standing")
	assert.Empty(t, w.status(0).Problems)

	w.apply(two, placing())
	assert.Equal(t, []string{bridge}, w.servers(intake), "and so does a release in flight")
	assert.Empty(t, w.status(0).Problems)

	w.report(installing, ready)
	w.apply(two, placing())
	assert.Equal(t, map[string]int{"shard1": 2}, w.loads())
	assert.Equal(t, []string{bridge}, w.servers(intake), "it goes on as the intake key's shard")
	assert.False(t, w.apply(two, placing()).Changed())
}

// copiedShards makes a shard of each main controller as Flux's recipe and flux-operator do:
// a renamed copy of its parent, which selects its pods by the label app.
func (w *world) copiedShards(key, manager string, marks map[string]string) {
	w.Helper()
	apply := func(o manifest.Manifest, name string) {
		o.SetName(name)
		o.SetLabels(marks)
		o.SetAnnotations(map[string]string{owner.RoleLabel: "shard"})
		require.NoError(w, w.box.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(manifest.ToObject(o)), client.FieldOwner(manager)))
	}
	for _, parent := range w.bundle.Deployments {
		if !strings.Contains(stockControllers, " "+parent.Name+"}") {
			continue
		}
		d, name := parent.DeepCopy(), parent.Name+"-"+key
		d.Spec.Selector.MatchLabels["app"], d.Spec.Template.Labels["app"] = name, name
		c := &d.Spec.Template.Spec.Containers[0]
		c.Args = flux.Args(c.Args).Set(flux.SelectorFlag, keyLabel+"="+key)
		if parent.Name == flux.SourceController {
			c.Args = flux.Args(c.Args).Set("--storage-adv-addr", name+".$(RUNTIME_NAMESPACE).svc.cluster.local.")
			service := &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{
				Selector: d.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
			}}
			service.SetGroupVersionKind(manifest.ServiceKind)
			apply(service, name)
		}
		apply(d, name)
	}
	w.await()
}

func TestShardsOfFluxsRecipeAndOfFluxOperatorAreAdoptedInPlace(t *testing.T) {
	parallel(t)
	const source = "source-controller-shard1"
	for manager, marks := range map[string]map[string]string{
		git:             {"kustomize.toolkit.fluxcd.io/name": "flux-system", "kustomize.toolkit.fluxcd.io/namespace": namespace},
		"flux-operator": {owner.ManagedByLabel: "flux-operator", "fluxcd.controlplane.io/name": "flux", "fluxcd.controlplane.io/namespace": namespace},
	} {
		t.Run(manager, func(t *testing.T) {
			w := stockWorld(t)
			w.copiedShards("shard1", manager, marks)
			w.declare("GitRepository/apps/repo", "shard1", "")
			w.declare("HelmRelease/apps/web", "shard1", "")
			before, service := w.shard(source), &corev1.Service{}
			require.True(t, w.exists(source, service))
			address, mostDown := service.Spec.ClusterIP, w.mostDown()
			spec := []string{"shards: {names: [shard1]}", stockControllers}
			w.failing("pass --adopt", spec...)
			assert.Empty(t, w.written())

			w.options.Adopt = true
			w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
				if isWrite(r) {
					defer w.assertRouted(source)
				}
				return send.RoundTrip(r)
			}
			assert.Equal(t, "adopted", change(t, w.apply(spec...), shard1).Reason)
			w.assertAdopted(before)
			require.True(t, w.exists(source, service))
			assert.Equal(t, address, service.Spec.ClusterIP)
			for label, value := range marks {
				assert.NotEqual(t, value, w.shard(source).Labels[label], "%s would still prune it", manager)
				assert.NotEqual(t, value, service.Labels[label], "%s would still prune its Service", manager)
			}
			assert.Zero(t, mostDown())
			assert.Empty(t, w.status(w.options.PingTimeout).Problems)

			w.options.Adopt = false
			assert.False(t, w.apply(spec...).Changed())
		})
	}
}

// assertRouted checks that a shard's Service selects the pods of its Deployment.
func (w *world) assertRouted(name string) {
	var service corev1.Service
	if assert.True(w, w.exists(name, &service)) {
		assert.Subset(w, w.shard(name).Spec.Template.Labels, service.Spec.Selector, "its artifacts are out of reach")
	}
}
