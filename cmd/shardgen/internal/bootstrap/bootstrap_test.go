package bootstrap

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/policies"
)

func patched(kind, name string, operations ...string) string {
	return "patches:\n- target: {kind: " + kind + ", name: " + name + "}\n  patch: |\n    - " + strings.Join(operations, "\n    - ") + "\n"
}

func TestOneCommitInstallsAndTheRemovalLeavesTheRepositoryAsItWas(t *testing.T) {
	lockdown := read(t, "testdata/lockdown.yaml")
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	listing := "resources:\n  - flux-system\n  - teams.yaml # one for each\n\n# - paused.yaml\ncommonAnnotations: {owner: platform}\n"
	for name, owners := range map[string]tree{
		"as bootstrapped":               nil,
		"with patches and comments":     {fluxKustomization: lockdown},
		"with a cluster kustomization":  {topKustomization: listing},
		"with another name for it":      {clusterDir + "/kustomization.yml": listing},
		"saved on Windows":              {fluxKustomization: windows(lockdown), topKustomization: windows(listing), components: windows(stock(t))},
		"with bases, and an end marker": {topKustomization: "bases:\n- flux-system\n- teams.yaml\n...\n"},
		"with an empty list":            {fluxKustomization: "transformers:\n" + plain},
		"with a patch of all arguments": {fluxKustomization: plain + patched("Deployment", "helm-controller",
			"{op: replace, path: /spec/template/spec/containers/0/args, value: [--log-level=debug]}")},
		"with a transformer": {
			fluxKustomization: "transformers:\n    -   labels.yaml\n" + plain,
			clusterDir + "/flux-system/labels.yaml": "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: a}, " +
				"labels: {a: b}, fieldSpecs: [{path: metadata/labels, create: true}]}",
		},
		"with components that clusters share": {
			components: "", "base/gotk-components.yaml": stock(t),
			fluxKustomization: "resources:\n- ../../../base/gotk-components.yaml\n- gotk-sync.yaml\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, owners)
			before := r.tree()
			assert.Empty(t, r.bootstrap().Warnings)
			flux := r.commit()
			assert.Len(t, flux.shards(), 4)
			assert.Equal(t, []string{defaultAnchor}, anchors(flux.cluster))
			assert.Contains(t, flux.parent("helm-controller").Args, selector)
			assert.NotNil(t, flux.parent("kustomize-controller").StartupProbe)
			assert.NotContains(t, flux.parent("image-reflector-controller").Args, selector)
			assert.Equal(t, "cluster:Kustomization/flux-system/flux-system", flux.settings()["SHARDGEN_BUNDLE"])
			for _, object := range flux.cluster.Resources() {
				assert.NotEqual(t, "CronJob", object.GetKind(), "two Kustomizations apply the overlay")
			}
			assert.Empty(t, r.bootstrap().Changes)

			require.NoError(t, os.RemoveAll(filepath.Join(r.top, clusterDir, "shardgen")))
			require.NoError(t, os.Remove(filepath.Join(r.top, parentPatch)))
			require.NoError(t, os.Remove(filepath.Join(r.top, anchorManifest)))
			after := r.tree()
			for name, text := range after {
				after[name] = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool {
					return strings.Contains(line, "# added by shardgen")
				}), "")
			}
			assert.Equal(t, before, after)
		})
	}
}

func TestTenantLockdownReachesTheShardsAndDoesNotLockOutTheDelivery(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: read(t, "testdata/lockdown.yaml")})
	r.bootstrap()
	flux := r.commit()
	for _, controller := range []string{"kustomize-controller", "helm-controller"} {
		for _, c := range []corev1.Container{flux.parent(controller), flux.shards()[controller+"-shard1"]} {
			assert.Subset(t, c.Args, []string{"--no-cross-namespace-refs=true", "--default-service-account=default"})
		}
	}
	assert.Equal(t, "kustomize-controller", flux.delivery.Spec.ServiceAccountName)
}

func TestTheDeliveryFollowsFluxsOwnKustomizationUnlessThatWaitsForIt(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	assert.Equal(t, []fluxmeta.DependencyReference{{Name: "flux-system"}}, r.commit().delivery.Spec.DependsOn)

	r.write(tree{topKustomization: "resources: [flux-system, shardgen]\n" +
		patched("Kustomization", "flux-system", "{op: add, path: /spec/wait, value: true}")})
	r.bootstrap()
	assert.Empty(t, r.commit().delivery.Spec.DependsOn)
}

func TestNamesAreTakenFromTheRepositoryAndStayStrings(t *testing.T) {
	sync := strings.NewReplacer("GitRepository", "OCIRepository", "namespace: flux-system", `namespace: "2024"`,
		"name: flux-system", `name: "on"`, "./clusters/prod", "./").Replace(read(t, "testdata/gotk-sync.yaml"))
	r := repo{t, t.TempDir(), "."}
	r.write(tree{"2024/gotk-sync.yaml": sync, "2024/kustomization.yaml": plain,
		"2024/gotk-components.yaml": strings.ReplaceAll(stock(t), "flux-system", `"2024"`)})
	r.bootstrap()
	flux := r.commit()
	spec := flux.delivery.Spec
	assert.Equal(t, "OCIRepository/on", spec.SourceRef.String())
	assert.Equal(t, "./shardgen/overlay", spec.Path)
	assert.Equal(t, "cluster:Kustomization/2024/on", flux.settings()["SHARDGEN_BUNDLE"])
	binding := decode[rbacv1.ClusterRoleBinding](t, flux.overlay, "ClusterRoleBinding", "shardgen")
	assert.Equal(t, []string{"2024", "2024", "2024"}, []string{flux.delivery.Namespace, spec.HealthChecks[0].Namespace, binding.Subjects[0].Namespace})
	for _, object := range flux.overlay.Resources() {
		assert.NotContains(t, object.MustYaml(), "namespace: 2024")
	}
}

func TestTheCommitThatChangesFluxRunsTheJobWithNoCopyOfFlux(t *testing.T) {
	r := newRepo(t, tree{components: "", "base/gotk-components.yaml": stock(t),
		fluxKustomization: "resources:\n- ../../../base/gotk-components.yaml\n- gotk-sync.yaml\n"})
	r.bootstrap()
	first := r.commit()
	manifests, err := first.overlay.AsYaml()
	require.NoError(t, err)
	assert.NotContains(t, string(manifests), "fluxcd/helm-controller")

	r.replace(clusterDir+"/teams.yaml", "team-a", "team-b")
	assert.Equal(t, first.job(), r.commit().job())

	r.replace("base/gotk-components.yaml", "helm-controller:v1.6.0", "helm-controller:v1.6.1")
	upgraded := r.commit()
	assert.NotEqual(t, first.job(), upgraded.job())
	assert.Equal(t, "registry.example/fluxcd/helm-controller:v1.6.1", upgraded.shards()["helm-controller-shard0"].Image)

	r.replace(fluxKustomization, "resources:", "images: [{name: registry.example/fluxcd/helm-controller, newTag: v1.6.2}]\nresources:")
	assert.NotEqual(t, upgraded.job(), r.commit().job())
	assert.Empty(t, r.bootstrap().Changes)
}

func TestWithNoPolicyEveryTenantIsSpread(t *testing.T) {
	r := newRepo(t, nil)
	assert.Contains(t, r.bootstrap().Outlook.Tenants, "team-a")
	flux := r.commit()
	designed, err := policy.Read("designed", strings.NewReader(strings.Replace(policies.Default, "maxMemory: 4Gi", "maxMemory: 2Gi", 1)))
	require.NoError(t, err)
	assert.Equal(t, designed.Spec, flux.policy().Spec, "its parents have 512Mi")
	assert.ElementsMatch(t, []string{"shardgen", "shardgen-placement", "shardgen-admission"}, flux.rights())
}

func TestRightsGrowWithTheOwnersPolicy(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap(r.withPolicy("fleet"))
	assert.Equal(t, []string{"shardgen"}, r.commit().rights())

	r.write(tree{policyFile: policyText("fleet", "placement: {namespaces: [a]}")})
	r.bootstrap()
	assert.ElementsMatch(t, []string{"shardgen", "shardgen-placement"}, r.commit().rights())

	r.write(tree{policyFile: policyText("fleet", "placement: {namespaces: [a], objects: all}")})
	r.bootstrap()
	admission := decode[rbacv1.ClusterRole](t, r.commit().overlay, "ClusterRole", "shardgen-admission")
	assert.Equal(t, []string{"shardgen-fleet"}, admission.Rules[0].ResourceNames)

	r.write(tree{policyFile: policyText("fleet")})
	assert.Empty(t, r.bootstrap().Changes, "undoing a placement needs its rights")
}

func TestAParentIsPatchedOnceThePolicyNamesItAndStaysSoWhileItsShardsDrain(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap(r.withPolicy("default"))
	assert.NotContains(t, r.commit().parent("kustomize-controller").Args, selector)

	r.write(tree{policyFile: policyText("default", "controllers: [{name: kustomize-controller}]")})
	r.bootstrap()
	flux := r.commit()
	assert.Contains(t, flux.parent("kustomize-controller").Args, selector)
	assert.Contains(t, flux.parent("helm-controller").Args, selector)
	assert.Empty(t, r.bootstrap().Changes)
}

func TestAnUpgradeKeepsWhatTheOwnerSet(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	shipped := read(t, r.top, overlayDir, "base/rbac.yaml")
	r.write(tree{overlayDir + "/base/rbac.yaml": "# An older one.\n"})
	r.replace(policyFile, "count: 2", "count: 3")
	r.replace(overlayDir+"/kustomization.yaml", "- SHARDGEN_ADOPT=false", "- SHARDGEN_SETTLE=1m # slow nodes")
	r.replace(overlayDir+"/kustomization.yaml", `"v2"`, `"v2" # {"$imagepolicy": "flux-system:shardgen:tag"}`)
	r.replace(clusterDir+"/shardgen/flux-kustomization.yaml", "timeout: 7m", "timeout: 40m")

	result := r.bootstrap(func(request *Request) { request.Image.Tag = "3.10" })
	assert.ErrorContains(t, result.Warnings, "base: warning: files in it are replaced")
	assert.Len(t, result.Changes, 2)
	assert.Equal(t, shipped, read(t, r.top, overlayDir, "base/rbac.yaml"))
	flux := r.commit()
	assert.Equal(t, "registry.example/shardgen:3.10", flux.job().Containers[0].Image)
	assert.Len(t, flux.shards(), 6)
	assert.Equal(t, "1m", flux.settings()["SHARDGEN_SETTLE"])
	for _, comment := range []string{"# slow nodes", "$imagepolicy", "# A change to any of these"} {
		assert.Contains(t, read(t, r.top, overlayDir, "kustomization.yaml"), comment)
	}
}

func TestACheckoutWithWindowsLineEndsNeedsNoChange(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	for name, text := range r.tree() {
		r.write(tree{name: strings.ReplaceAll(text, "\n", "\r\n")})
	}
	assert.Empty(t, r.bootstrap().Changes)
}

func TestAnOverlayThatInitWroteIsUpgradedWhereItIs(t *testing.T) {
	r := newRepo(t, nil)
	require.NoError(t, os.RemoveAll(filepath.Join(r.top, fluxKustomization)))
	require.NoError(t, os.CopyFS(r.top, os.DirFS("testdata/initialised")))
	r.write(tree{"shardgen/bundle.yaml": stock(t), "shardgen/policy.yaml": policyText("default")})
	before := r.tree()

	r.bootstrap()
	after := r.tree()
	assert.NotContains(t, after, "shardgen/bundle.yaml")
	flux := r.commit()
	assert.Equal(t, "registry.example/shardgen:v2", flux.job().Containers[0].Image)
	assert.Equal(t, "cluster:Kustomization/flux-system/flux-system", flux.settings()["SHARDGEN_BUNDLE"])
	assert.Equal(t, before["shardgen/policy.yaml"], after["shardgen/policy.yaml"])
	for _, files := range []tree{before, after} {
		maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, "shardgen/") })
	}
	assert.Equal(t, before, after, "the parent had its patch, and the overlay its delivery")
	assert.Empty(t, r.bootstrap().Changes)

	r.replace(components, "helm-controller:v1.6.0", "helm-controller:v1.6.1")
	assert.NotEqual(t, flux.job(), r.commit().job())
}

func TestWhatTheSourceLeavesOutIsNotBuilt(t *testing.T) {
	for name, owners := range map[string]tree{
		"by default":       {clusterDir + "/.sops.yaml": "creation_rules: []\n"},
		"by .sourceignore": {clusterDir + "/talos/node.yaml": "machine: {}\n", ".sourceignore": "/clusters/*/talos/\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, owners)
			assert.NotEmpty(t, r.bootstrap().Changes)

			r.write(tree{".sourceignore": "/other/\n"})
			r.refuses(`\.sops\.yaml|node\.yaml`)
		})
	}
}

func TestAParentMayUsePostBuildVariables(t *testing.T) {
	r := newRepo(t, tree{components: strings.ReplaceAll(stock(t), "512Mi", `"${memory:=512Mi}"`)})
	r.replace(gotkSync, "  prune: true", "  prune: true\n  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")
	r.bootstrap()
	assert.Contains(t, r.tree()[parentPatch], selector)

	r.replace(gotkSync, "  postBuild:", "  # postBuild:")
	r.refuses(`\$\{memory`)
}

func TestAShardOfTheOwnersKeepsItsSelector(t *testing.T) {
	const owners = "--watch-label-selector=sharding.fluxcd.io/key=blue"
	r := newRepo(t, tree{
		fluxKustomization: plain + "- blue\n",
		clusterDir + "/flux-system/blue/kustomization.yaml": "resources: [../gotk-components.yaml]\nnameSuffix: -blue\n" +
			"commonAnnotations: {sharding.fluxcd.io/role: shard}\n" +
			patched("Deployment", ".*", "{op: add, path: /spec/template/spec/containers/0/args/-, value: "+owners+"}") +
			"- patch: '{$patch: delete, apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}'\n",
	})
	r.bootstrap()
	flux := r.commit()
	blue := decode[appsv1.Deployment](t, flux.cluster, "Deployment", "helm-controller-blue").Spec.Template.Spec.Containers[0]
	assert.Equal(t, owners, blue.Args[len(blue.Args)-1])
	assert.Contains(t, flux.parent("helm-controller").Args, selector)
	assert.Empty(t, r.bootstrap().Changes)
}

func TestAnOverlayThatFollowsTheLiveParentsIsSaidTo(t *testing.T) {
	r := newRepo(t, nil)
	require.Empty(t, r.bootstrap().WhyLive)
	r.replace(overlayDir+"/kustomization.yaml", "cluster:Kustomization/flux-system/flux-system", "cluster:live/flux-system")
	assert.Contains(t, r.bootstrap().WhyLive, "SHARDGEN_BUNDLE")
}
