package bootstrap

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

const (
	instanceFile = clusterDir + "/flux-instance.yaml"
	topAnchor    = clusterDir + "/shardgen-anchor.yaml"

	instanceFields = `distribution: {version: 2.x, registry: registry.example/fluxcd}
sync:
  kind: GitRepository
  url: https://git.example/fleet.git
  path: clusters/prod
`
	ownersPatches = `kustomize:
  patches:
    - target: {kind: Deployment} # all of them
      patch: |-
        - {op: add, path: /spec/template/spec/nodeSelector/pool, value: platform}
`
	chartSource = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: chart, namespace: flux-system}, " +
		"spec: {url: 'oci://registry.example/charts/flux-instance'}}\n"
	chartRelease = `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: flux, namespace: flux-system}
spec:
  chartRef: {kind: OCIRepository, name: chart}
`
)

func indent(text string, steps int) string {
	margin := strings.Repeat("  ", steps)
	return margin + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+margin) + "\n"
}

func fluxInstance(fields string) string {
	return "apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: flux-system}\nspec:\n" + indent(fields, 1)
}

func releaseWith(fields string) string {
	return chartRelease + "  values:\n    instance:\n" + indent(fields, 3) + chartSource
}

func (r repo) git(args ...string) string {
	r.Helper()
	git := exec.CommandContext(r.Context(), "git", append([]string{"-C", r.top}, args...)...)
	git.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := git.CombinedOutput()
	require.NoError(r, err, string(out))
	return string(out)
}

// newOperatorRepo is a clone that holds none of Flux's manifests.
func newOperatorRepo(t *testing.T, owners tree) repo {
	t.Helper()
	all := tree{components: "", gotkSync: "", fluxKustomization: ""}
	maps.Copy(all, owners)
	r := newRepo(t, all)
	r.git("init", "--template=")
	return r
}

// patchesOf returns those that the operator gets from a build: a FluxInstance's, or those in the chart's values.
func patchesOf(t *testing.T, built resmap.ResMap) []types.Patch {
	t.Helper()
	type fields struct {
		Kustomize struct{ Patches []types.Patch }
	}
	for _, object := range built.Resources() {
		var found struct {
			Instance fields
			Spec     struct {
				fields
				Values struct{ Instance fields }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(object.MustYaml()), &found))
		require.NoError(t, yaml.Unmarshal([]byte(object.GetDataMap()["values.yaml"]), &found))
		if patches := slices.Concat(found.Spec.Kustomize.Patches, found.Spec.Values.Instance.Kustomize.Patches, found.Instance.Kustomize.Patches); patches != nil {
			return patches
		}
	}
	return nil
}

// operated returns the parents that some patches make of manifests that bootstrap has never seen.
func operated(t *testing.T, patches []types.Patch) applied {
	t.Helper()
	nodeSelector := types.Patch{Target: &types.Selector{}, Patch: "- {op: add, path: /spec/template/spec/nodeSelector, value: {}}"}
	nodeSelector.Target.Kind = "Deployment"
	kustomization, err := yaml.Marshal(types.Kustomization{Resources: []string{"flux.yaml"}, Patches: append([]types.Patch{nodeSelector}, patches...)})
	require.NoError(t, err)
	r := repo{t, t.TempDir(), "."}
	r.write(tree{"flux.yaml": stock(t), "kustomization.yaml": string(kustomization)})
	return applied{T: t, cluster: r.applyFolder(".")}
}

func withoutMarkedLines(files tree) tree {
	for name, text := range files {
		files[name] = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool {
			return strings.Contains(line, "# added by shardgen")
		}), "")
	}
	return files
}

func TestOneCommitInstallsOnFluxOperator(t *testing.T) {
	const app = "apps/flux"
	deliversApp := delivers("apps", "./apps", ownSource)
	inner := delivers("flux", "./"+app+"/app", ownSource, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, c := range map[string]struct {
		owners tree
		// holder is the folder that builds the instance.
		holder string
	}{
		"a FluxInstance":   {tree{instanceFile: fluxInstance(instanceFields + ownersPatches)}, clusterDir},
		"saved on Windows": {tree{instanceFile: windows(fluxInstance(ownersPatches + instanceFields))}, clusterDir},
		"beside leftover gotk files": {tree{
			instanceFile: fluxInstance(instanceFields + ownersPatches),
			components:   stock(t), gotkSync: read(t, "testdata/gotk-sync.yaml"), fluxKustomization: plain,
		}, clusterDir},
		"the chart, two Kustomizations down, with a variable in its path": {tree{
			clusterDir + "/apps.yaml": deliversApp, "apps/kustomization.yaml": "resources: [flux/ks.yaml]\n", app + "/ks.yaml": inner,
			app + "/app/release.yaml": releaseWith(strings.Replace(instanceFields, "prod", "${cluster}", 1) + ownersPatches),
		}, app + "/app"},
		"the chart, with a file of values": {tree{
			clusterDir + "/apps.yaml": delivers("flux", "./"+app, ownSource),
			app + "/release.yaml":     chartRelease + "  valuesFrom: [{kind: ConfigMap, name: values}]\n" + chartSource,
			app + "/values.yaml":      "instance:\n" + indent(instanceFields+ownersPatches, 1),
			app + "/names.yaml":       "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]\n",
			app + "/kustomization.yaml": "namespace: flux-system\nresources: [release.yaml]\nconfigurations: [names.yaml]\n" +
				"configMapGenerator: [{name: values, files: [values.yaml]}]\n",
		}, app},
		"the cluster's kustomization adds to its patches": {tree{
			instanceFile: fluxInstance(instanceFields + ownersPatches),
			topKustomization: "resources:\n- flux-instance.yaml\n- teams.yaml\n" + patched("FluxInstance", "flux",
				"{op: add, path: /spec/kustomize/patches/-, value: {target: {name: absent}, patch: '- {op: remove, path: /spec}'}}"),
		}, clusterDir},
		"a base, whose patches the cluster's replace": {tree{
			"base/instance.yaml":      fluxInstance(strings.Replace(ownersPatches, "platform", "base", 1)),
			"base/kustomization.yaml": "resources: [instance.yaml]\n",
			instanceFile:              fluxInstance(instanceFields + ownersPatches),
			topKustomization:          "resources:\n- ../../base\n- teams.yaml\npatches: [{path: flux-instance.yaml}]\n",
		}, clusterDir},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newOperatorRepo(t, c.owners)
			before := r.tree()
			result := r.bootstrap()
			assert.Empty(t, result.Warnings)
			assert.Equal(t, []string{"team-a"}, slices.Collect(maps.Keys(result.Outlook.Tenants)), "what delivers Flux stays on the parent")
			assert.Contains(t, result.WhyLive, "flux-operator")

			installed := r.commit()
			assert.Equal(t, []string{defaultAnchor}, anchors(installed.cluster))
			assert.Equal(t, "cluster:live/flux-system", installed.settings()["SHARDGEN_BUNDLE"])
			assert.Equal(t, "platform", installed.job().NodeSelector["pool"])
			parents := operated(t, patchesOf(t, r.applyFolder(c.holder)))
			parents.overlay = installed.overlay
			assert.Len(t, parents.shards(), 4)
			assert.Contains(t, parents.parent(flux.HelmController).Args, selector)
			assert.NotNil(t, parents.parent(flux.KustomizeController).StartupProbe)
			assert.NotContains(t, parents.parent(flux.SourceController).Args, selector)
			assert.Empty(t, r.bootstrap().Changes)

			require.NoError(t, os.RemoveAll(filepath.Join(r.top, clusterDir, "shardgen")))
			require.NoError(t, os.Remove(filepath.Join(r.top, topAnchor)))
			assert.Equal(t, before, withoutMarkedLines(r.tree()))
		})
	}
}

func TestTheDeliveryAndThePolicyFollowTheInstance(t *testing.T) {
	fields := strings.NewReplacer("GitRepository", "OCIRepository\n  name: fleet", "clusters/prod", "./prod", "2.x", "2.x, imagePullSecret: mirror").
		Replace(instanceFields) + "cluster: {multitenant: true}\ncomponents: [source-controller, kustomize-controller]\n"
	r := newOperatorRepo(t, tree{
		"clusters/flux/instance.yaml": fluxInstance(fields),
		clusterDir + "/flux.yaml":     delivers("flux", "./flux", "sourceRef: {kind: OCIRepository, name: fleet}"),
	})
	r.bootstrap()

	// The image is made from the folder clusters.
	image := repo{t, filepath.Join(r.top, "clusters"), "prod"}
	installed := image.commit()
	assert.Equal(t, kustomizev1.CrossNamespaceSourceReference{Kind: "OCIRepository", Name: "fleet"}, installed.delivery.Spec.SourceRef)
	assert.Equal(t, "kustomize-controller", installed.delivery.Spec.ServiceAccountName)
	assert.Equal(t, "mirror", installed.job().ImagePullSecrets[0].Name)
	assert.Len(t, installed.policy().Spec.Controllers, 1)
	assert.Len(t, patchesOf(t, image.applyFolder("flux")), 1)
}

func TestAPatchThatOnlyTheOperatorCanJudgeHidesNoOther(t *testing.T) {
	const ofRBAC = "    - patch: '{apiVersion: v1, kind: ServiceAccount, metadata: {name: source-controller, labels: {a: b}}}'\n"
	r := newOperatorRepo(t, tree{instanceFile: fluxInstance(instanceFields + ownersPatches + ofRBAC)})
	r.bootstrap()
	assert.Equal(t, "platform", r.commit().job().NodeSelector["pool"])
}

func TestTheJobTakesItsNodesFromAnyFormOfTheInstancesPatch(t *testing.T) {
	for name, patch := range map[string]string{
		"a merge with no target": "{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: kustomize-controller}, " +
			"spec: {template: {spec: {nodeSelector: {pool: platform}}}}}'}",
		"beside a step that only the operator can judge": "{target: {kind: Deployment}, patch: '[" +
			"{op: remove, path: /spec/template/spec/containers/0/securityContext/readOnlyRootFilesystem}, " +
			"{op: add, path: /spec/template/spec/nodeSelector/pool, value: platform}]'}",
	} {
		r := newOperatorRepo(t, tree{instanceFile: fluxInstance(instanceFields + "kustomize:\n  patches:\n    - " + patch + "\n")})
		r.bootstrap()
		assert.Equal(t, "platform", r.commit().job().NodeSelector["pool"], name)
	}
}

func TestAnInstanceBesideFluxsManifestsThatFluxDoesNotApplyIsRefused(t *testing.T) {
	newRepo(t, tree{clusterDir + "/flux-system/instance.yaml": fluxInstance(instanceFields)}).refuses("instance.yaml: Flux does not apply this FluxInstance")
}

func TestATemplateOrAFileThatGitIgnoresIsNoOtherCluster(t *testing.T) {
	deliversFlux := delivers("flux", "./apps", ownSource)
	r := newOperatorRepo(t, tree{
		"apps/flux.yaml": releaseWith(instanceFields), clusterDir + "/apps.yaml": deliversFlux,
		".gitignore": "/.private/\n", ".private/old/apps.yaml": deliversFlux, "templates/apps.yaml.j2": deliversFlux,
	})
	assert.NotEmpty(t, r.bootstrap().Changes)
}

func TestAChangedPolicyOverridesTheInstancesEarlierPatch(t *testing.T) {
	r := newOperatorRepo(t, tree{instanceFile: fluxInstance(instanceFields)})
	r.bootstrap(r.withPolicy("default"))
	for _, budget := range []struct {
		text    string
		seconds int32
	}{{"20m", 1200}, {"10m", 600}, {"20m", 1200}} {
		r.write(tree{policyFile: policyText("default", "probes: {startup: {budget: "+budget.text+"}}")})
		r.bootstrap()
		probe := operated(t, patchesOf(t, r.commit().cluster)).parent(flux.HelmController).StartupProbe
		assert.Equal(t, budget.seconds, probe.FailureThreshold*probe.PeriodSeconds)
	}
}

func TestAMoveToFluxOperatorKeepsTheSelectorTheAnchorAndTheJobsParents(t *testing.T) {
	r := newRepo(t, nil)
	r.git("init", "--template=")
	r.bootstrap()
	policy := r.commit().policy()

	r.write(tree{instanceFile: fluxInstance(instanceFields)})
	r.bootstrap()
	assert.NotContains(t, r.tree(), overlayDir+"/base/flux/kustomization.yaml", "it builds the folder that is to go")
	moved := r.commit()
	assert.Equal(t, []string{defaultAnchor}, anchors(moved.cluster))
	assert.Contains(t, moved.parent(flux.HelmController).Args, selector, "until the operator takes over")

	require.NoError(t, os.RemoveAll(filepath.Join(r.top, clusterDir, "flux-system")))
	moved = r.commit()
	assert.Equal(t, []string{defaultAnchor}, anchors(moved.cluster))
	assert.Contains(t, operated(t, patchesOf(t, moved.cluster)).parent(flux.HelmController).Args, selector)
	assert.Equal(t, "cluster:live/flux-system", moved.settings()["SHARDGEN_BUNDLE"])
	assert.Equal(t, policy.Spec, moved.policy().Spec)
	assert.Empty(t, r.bootstrap().Changes)
}

func TestAnInstanceThatOneCommitCannotPatchIsRefusedWithItsCause(t *testing.T) {
	const staging = "clusters/staging/apps.yaml"
	deliversFlux := delivers("flux", "./apps", ownSource)
	for message, owners := range map[string]tree{
		`nor a FluxInstance with a sync; .* that Flux itself applies`: {"bootstrap/instance.yaml": fluxInstance(instanceFields)},
		`is not the sync.path of FluxInstance/flux-system/flux, which is clusters/dev`: {
			instanceFile: fluxInstance(strings.Replace(instanceFields, "prod", "dev", 1))},
		`has flux-operator make shards`: {instanceFile: fluxInstance(instanceFields + "sharding: {shards: [a]}\n")},
		`its values in Secret hidden cannot be read`: {
			instanceFile: strings.Replace(releaseWith(instanceFields), "  values:", "  valuesFrom: [{kind: Secret, name: hidden}]\n  values:", 1)},
		`are in no file that can be edited`: {instanceFile: fluxInstance(instanceFields + "kustomize: null\n")},
		`apps/flux.yaml: \S+staging/apps.yaml builds on this too`: {
			"apps/flux.yaml": "# Try shardgen here first.\n" + releaseWith(instanceFields), clusterDir + "/apps.yaml": deliversFlux, staging: deliversFlux},
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			newOperatorRepo(t, owners).refuses(message)
		})
	}
}
