package bootstrap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const defaultAnchor = "shardgen-default-anchor"

// anchors names every object that is an anchor, or was before a transformer renamed it.
func anchors(built resmap.ResMap) []string {
	var names []string
	for _, object := range built.Resources() {
		if strings.Contains(object.GetName(), "-anchor") {
			names = append(names, object.GetName())
		}
	}
	return names
}

func (r repo) applyFolder(dir string) resmap.ResMap {
	r.Helper()
	return r.apply(&kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: dir}})
}

func ownSelector(controllers string) string {
	return plain + patched("Deployment", controllers, "{op: add, path: /spec/template/spec/containers/0/args/-, value: '"+selector+"'}")
}

func TestTheAnchorComesWithTheParentPatchAndGrantsNothing(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap(r.withPolicy("fleet"))
	flux := r.commit()
	assert.Empty(t, anchors(flux.overlay))

	// "flux bootstrap" applies this folder by itself.
	anchor := decode[rbacv1.ClusterRole](t, r.applyFolder(clusterDir+"/flux-system"), "ClusterRole", "shardgen-fleet-anchor")
	assert.Empty(t, anchor.Rules)
	assert.Nil(t, anchor.AggregationRule)
	assert.Equal(t, map[string]string{"app.kubernetes.io/part-of": "flux"}, anchor.Labels, `"flux uninstall" selects by this`)

	assert.Contains(t, decode[rbacv1.ClusterRole](t, flux.overlay, "ClusterRole", "shardgen").Rules, rbacv1.PolicyRule{
		APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, Verbs: []string{"get"},
		ResourceNames: []string{anchor.Name, "shardgen-fleet-overlay"},
	})
	assert.Equal(t, "flux", decode[rbacv1.ClusterRole](t, flux.overlay, "ClusterRole", "shardgen-fleet-overlay").Labels["app.kubernetes.io/part-of"])
}

func TestDeletingTheOverlayLeavesTheAnchorAndAllThatShardsUse(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	installed := r.commit()
	require.NoError(t, os.RemoveAll(filepath.Join(r.top, clusterDir, "shardgen")))

	left := applied{T: t, cluster: r.applyFolder(clusterDir)}
	assert.Equal(t, []string{defaultAnchor}, anchors(left.cluster))
	assert.Equal(t, installed.cluster.Size()-1-len(namesOf(installed.cluster, "Lease")), left.cluster.Size(),
		"only the delivery goes, and the Leases, which Flux does not prune")
	assert.Contains(t, left.parent("helm-controller").Args, selector)

	fleet, err := shard.Build(installed.bundle(), installed.policy(), installed.policy().Keys())
	require.NoError(t, err)
	require.NotEmpty(t, fleet.Shards)
	for _, s := range fleet.Shards {
		pod := s.Deployment.Spec.Template.Spec
		uses := func(name string) bool { return strings.Contains(pod.String(), ":"+name+",") }
		require.True(t, uses(pod.ServiceAccountName))
		for _, object := range installed.overlay.Resources() {
			assert.False(t, uses(object.GetName()), "%s uses %s", s.Deployment.Name, subject(object))
		}
	}
}

func TestTheAnchorKeepsItsNameUnderTheOwnersKustomization(t *testing.T) {
	for name, kustomization := range map[string]string{
		"a namespace":              plain + "namespace: flux-system\n",
		"a prefix and a suffix":    plain + "namePrefix: core-\nnameSuffix: -eu\n",
		"common labels":            plain + "labels: [{pairs: {owner: platform}}]\n",
		"tenant lockdown":          read(t, "testdata/lockdown.yaml"),
		"a rule for every role":    plain + patched("ClusterRole", ".*", "{op: add, path: /rules/-, value: {nonResourceURLs: [/livez], verbs: [get]}}"),
		"resources in a flow list": "resources: [gotk-components.yaml, gotk-sync.yaml]\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, tree{fluxKustomization: kustomization})
			r.bootstrap()
			built := r.applyFolder(clusterDir)
			assert.Equal(t, []string{defaultAnchor}, anchors(built))
			assert.Empty(t, decode[rbacv1.ClusterRole](t, built, "ClusterRole", defaultAnchor).Namespace)
			assert.Empty(t, r.bootstrap().Changes)
		})
	}
}

func TestAPatchThatRenamesTheAnchorIsRefused(t *testing.T) {
	r := newRepo(t, tree{topKustomization: "resources: [flux-system]\n" +
		patched("ClusterRole", "shardgen.*", "{op: replace, path: /metadata/name, value: other}")})
	r.refuses(`prod: .* would rename or drop the ClusterRole ` + defaultAnchor)
}

// "flux bootstrap" writes these two files anew, and keeps a kustomization that is there.
func TestBootstrappingFluxAgainKeepsTheAnchor(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	r.write(tree{components: strings.ReplaceAll(stock(t), "v1.6.0", "v1.6.1"), gotkSync: read(t, "testdata/gotk-sync.yaml")})
	assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
}

func TestRenamingThePolicyNeverReplacesTheAnchor(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	r.replace(policyFile, "name: default", "name: fleet")
	assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
	r.refuses(`shardgen-anchor.yaml: the policy is named fleet, .* would delete the shards .* rename the anchor to shardgen-fleet-anchor`)

	r.replace(anchorManifest, defaultAnchor, "shardgen-fleet-anchor")
	r.bootstrap()
	assert.Equal(t, []string{"shardgen-fleet-anchor"}, anchors(r.commit().cluster))

	require.NoError(t, os.RemoveAll(filepath.Join(r.top, clusterDir, "shardgen")))
	r.refuses(`the policy is named default, but this anchor is shardgen-fleet-anchor`)
}

func TestAnotherFileOfTheAnchorsNameIsNotOverwritten(t *testing.T) {
	newRepo(t, tree{anchorManifest: team}).refuses(`shardgen-anchor.yaml: does not hold the ClusterRole`)
}

func TestAnAnchorThatFluxWouldNotPruneIsWarnedOf(t *testing.T) {
	sync := read(t, "testdata/gotk-sync.yaml")
	const disabled = "{kustomize.toolkit.fluxcd.io/prune: disabled}"
	for name, c := range map[string]struct {
		owners tree
		cause  string
	}{
		"prune: false": {tree{gotkSync: strings.Replace(sync, "prune: true", "prune: false", 1)}, "flux-system has prune: false"},
		"prune: false, by a patch": {tree{topKustomization: "resources: [flux-system]\n" +
			patched("Kustomization", "flux-system", "{op: replace, path: /spec/prune, value: false}")}, "flux-system has prune: false"},
		"an annotation": {tree{fluxKustomization: plain + "commonAnnotations: " + disabled + "\n"}, "prune: disabled"},
		"common metadata": {
			tree{gotkSync: strings.Replace(sync, "prune: true", "prune: true\n  commonMetadata: {labels: "+disabled+"}", 1)}, "prune: disabled",
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.ErrorContains(t, newRepo(t, c.owners).bootstrap().Warnings, c.cause+", so a revert of the install would leave the shards")
		})
	}
}

func TestParentsThatKeepTheirSelectorAfterARevertAreWarnedOf(t *testing.T) {
	t.Run("all of them: the shards stay too", func(t *testing.T) {
		r := newRepo(t, tree{fluxKustomization: ownSelector("helm-controller")})
		assert.ErrorContains(t, r.bootstrap(r.withPolicy("default")).Warnings, "helm-controller is your own, so a revert of the install would leave the shards")
		assert.Empty(t, anchors(r.commit().cluster))

		r.write(tree{fluxKustomization: plain})
		assert.Empty(t, r.bootstrap().Warnings)
		assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
	})
	t.Run("some of them", func(t *testing.T) {
		r := newRepo(t, tree{fluxKustomization: ownSelector("helm-controller")})
		assert.ErrorContains(t, r.bootstrap().Warnings, "of helm-controller is your own, so a revert of the install would delete the shards")
		assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
	})
}

func TestScalingToNoShardsKeepsTheAnchorAndWarnsOfNoSelector(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	r.replace(policyFile, "count: 2", "count: 0")
	assert.NotContains(t, r.bootstrap().Warnings.Error(), "is your own")
	assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
}

func TestAnAnchorOfTheOwnersIsLeftWhereItIs(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: ownSelector("helm-controller"), clusterDir + "/mine.yaml": string(overlay.Anchor("default"))})
	assert.Empty(t, r.bootstrap(r.withPolicy("default")).Warnings)
	assert.NotContains(t, r.tree(), anchorManifest)
	assert.Equal(t, []string{defaultAnchor}, anchors(r.commit().cluster))
}
