//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lockdown is Flux's multi-tenancy lockdown.
const lockdown = `# Tenants keep to their own namespaces.
patches:
  - target: {kind: Deployment, name: "(kustomize-controller|helm-controller)"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs=true}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --default-service-account=default}
  - target: {kind: Kustomization, name: flux-system}
    patch: |
      - {op: add, path: /spec/serviceAccountName, value: kustomize-controller}
`

// TestBootstrapWithAdmission types the README's commands, and then the install guide's.
func TestBootstrapWithAdmission(t *testing.T) {
	c := connectReal(t)
	c.servesAdmission()
	f := c.bootstrapStock(lockdown)
	c.addTeams(f, 4)
	// What the removal has to leave is this, with the team and the upgrade that come in between.
	original, inventory, parents := c.shell(f.repository, "git rev-parse HEAD"), c.inventory(), c.podSpecs()

	c.step("bootstrap and one commit put every team on a shard", func(c cluster) {
		script := strings.ReplaceAll(c.documented("README.md", "shardgen bootstrap"), "registry.example.com/shardgen:v1.0.0", shardgenImage)
		require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.Log(c.shell(f.repository, script)) }).exits)
		c.awaitApplied("shardgen", c.revision(f.repository))
		c.awaitSpread(f, 2)
		c.Log(c.shell(f.repository, "shardgen status"))
	})
	c.step("parents and shards are locked down", func(c cluster) {
		for name, pod := range c.podSpecs() {
			if strings.HasPrefix(name, "helm-") || strings.HasPrefix(name, "kustomize-") {
				assert.Subset(c, pod.Containers[0].Args, []string{"--no-cross-namespace-refs=true", "--default-service-account=default"}, name)
			}
		}
	})
	c.step("a new team is born on a shard", func(c cluster) { bornOnAShard(c, f) })
	c.step("a commit of image tags upgrades the shards", func(c cluster) { upgradeFlux(c, f) })
	c.Run("a bad policy's cause is an Event of the Kustomization", func(t *testing.T) { refusedPolicy(c.in(t), f) })
	c.step("without the overlay the shards go on serving", func(c cluster) { deleteOverlay(c, f) })
	c.step("a revert of the install leaves nothing but labels", func(c cluster) {
		c.shell(f.repository, c.documented("docs/install.md", "git revert --no-edit"))
		c.awaitApplied("flux-system", c.revision(f.repository))
		c.await("the shards to go", func() bool { return c.kubectl("get", "deployments", "-o=name", "--selector="+managed) == "" })
		c.awaitDeployments()
		c.await("the old pods to go", func() bool {
			return c.kubectl("get", "pods", "--output=jsonpath={.items[*].metadata.deletionTimestamp}") == ""
		})
		c.kubectl("delete", "lease", "--ignore-not-found", "helm-controller-leader-election-42da7484", "kustomize-controller-leader-election-42da7484")
		c.reconcileTeams()
		c.assertNeverUpgraded(f)

		assert.Equal(c, []string{clusterDir + "/flux-system/gotk-components.yaml", clusterDir + "/teams/" + team(f.teams) + ".yaml"},
			strings.Fields(c.shell(f.repository, "git diff --name-only "+original)))
		assert.ElementsMatch(c, inventory, c.inventory())
		for name, pod := range c.podSpecs() {
			pod.Containers[0].Image = strings.TrimSuffix(pod.Containers[0].Image, newTag)
			assert.Equal(c, parents[name], pod, name)
		}
	})
}

// deleteOverlay ends with the overlay as the install commit wrote it, so that the commit can be reverted.
func deleteOverlay(c cluster, f *fleet) {
	shards := c.kubectl("get", "deployments", "-o=name", "--selector="+managed)
	keys := keysOf(c.teamObjects())
	c.shell(f.repository, "git rm -r "+clusterDir+"/shardgen")
	c.awaitApplied("flux-system", c.push(f.repository))
	c.await("the CronJob to go", func() bool { return get[batchv1.CronJob](c, "shardgen").UID == "" })

	c.reconcileTeams()
	assert.Equal(c, shards, c.kubectl("get", "deployments", "-o=name", "--selector="+managed))
	assert.Equal(c, keys, keysOf(c.teamObjects()))
	status, code := c.status("--ping")
	assert.Zero(c, code)
	assert.Contains(c, strings.Join(status.Notes, "\n"), "nothing runs shardgen")

	c.shell(f.repository, "git checkout $(git log -1 --format=%H --diff-filter=A -- "+f.policyFile+") -- "+clusterDir+"/shardgen")
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
}

func bornOnAShard(c cluster, f *fleet) {
	newcomer := team(f.teams + 1)
	for _, kind := range consumerKinds {
		watch(c, kind, func(o object) {
			if o.Namespace == newcomer {
				assert.NotEmpty(c, o.key(), o.String())
			}
		})
	}
	c.addTeams(f, 1)
	keys := map[string]bool{}
	for _, o := range c.objects(newcomer, consumerKinds...) {
		keys[o.key()] = true
	}
	assert.Len(c, keys, 1)
}

const newTag = "-1"

func upgradeFlux(c cluster, f *fleet) {
	c.shortenGates(f)
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	c.awaitApplied("shardgen", c.revision(f.repository))

	for name, pod := range c.podSpecs() {
		if !strings.Contains(name, "shard") {
			c.load(pod.Containers[0].Image+newTag, c.binaryOf(pod.Containers[0]))
		}
	}
	c.shell(f.repository, `sed -i 's/ image: ghcr.*/&`+newTag+`/' `+clusterDir+"/flux-system/gotk-components.yaml")
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	for name, pod := range c.podSpecs() {
		assert.True(c, strings.HasSuffix(pod.Containers[0].Image, newTag), name)
	}
	c.awaitApplied("shardgen", c.revision(f.repository))
}

// flux events shows the Events whose object is the Kustomization.
func refusedPolicy(c cluster, f *fleet) {
	run := c.commitPolicy(f, three, "terminationGracePeriod: 300")
	assert.Equal(c, []int32{3}, run.exits)
	events := c.kubectl("get", "events", "--field-selector=involvedObject.kind=Kustomization,involvedObject.name=shardgen")
	assert.Contains(c, events, "policy.yaml:6")
	assert.Equal(c, []int32{0}, c.upgradeAfter(func() { c.shell(f.repository, "git revert --no-edit HEAD && git push") }).exits)
	c.awaitApplied("shardgen", c.revision(f.repository))
}

func (c cluster) podSpecs() map[string]corev1.PodSpec {
	var list appsv1.DeploymentList
	require.NoError(c, c.client.List(c.Context(), &list, client.InNamespace(namespace)))
	specs := map[string]corev1.PodSpec{}
	for _, d := range list.Items {
		specs[d.Name] = d.Spec.Template.Spec
	}
	return specs
}

// inventory names the objects of every kind that shardgen or its overlay writes.
func (c cluster) inventory() []string {
	return strings.Fields(c.kubectl("get", "-o=name", strings.Join([]string{
		"deployments,services,configmaps,leases,persistentvolumeclaims,cronjobs",
		"serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings",
		"mutatingadmissionpolicies,mutatingadmissionpolicybindings,kustomizations,helmreleases,gitrepositories",
	}, ",")))
}
