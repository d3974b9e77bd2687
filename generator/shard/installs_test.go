package shard_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// stockWith is the stock bundle, with the parent patch, and more objects.
func stockWith(t *testing.T, objects string) *bundle.Bundle {
	t.Helper()
	dir := fixture.Dir(t, map[string]string{"flux.yaml": fixture.Text(t, "testdata/bundles/stock.yaml") + "---\n" + objects})
	return patched(t, filepath.Join(dir, "flux.yaml"), fixture.Policy(t, oneShard))
}

func onlyWarning(t *testing.T, b *bundle.Bundle, settings ...string) problem.Problem {
	t.Helper()
	warnings := fleetOf(t, b, append([]string{"shards: {count: 2}"}, settings...)...).Warnings
	require.Len(t, warnings, 1)
	return warnings[0]
}

func withImage(image string) fixture.Edit {
	return onContainer(func(c *container) { c.Image = image })
}

func TestAParentPatchHitsTheParentAndNoShardThatWasMadeFromIt(t *testing.T) {
	const shardOverlay = `
resources: [../base]
nameSuffix: -blue
patches:
  - target: {kind: Deployment}
    patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --watch-label-selector=sharding.fluxcd.io/key=blue}'
`
	folder := func(t *testing.T, mark, top string) string {
		t.Helper()
		return fixture.Dir(t, map[string]string{
			"base/flux.yaml": fixture.Text(t, "testdata/bundles/stock.yaml"), "base/kustomization.yaml": "resources: [flux.yaml]",
			"blue/kustomization.yaml": shardOverlay + mark + "\n",
			"kustomization.yaml":      "resources: [base, blue]\n" + top + "\n",
		})
	}
	const dropNamespace = "  - {target: {kind: Namespace}, patch: '{$patch: delete, kind: Namespace, metadata: {name: any}}'}\n"
	p := fixture.Policy(t, oneShard)

	for name, c := range map[string]struct{ mark, top string }{
		"annotated":      {"commonAnnotations: {sharding.fluxcd.io/role: shard}", ""},
		"labelled":       {"labels: [{pairs: {lane: blue}}]", ""},
		"under a prefix": {"commonAnnotations: {sharding.fluxcd.io/role: shard}", "namePrefix: prod-"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, dropNamespace+c.mark, c.top)
			before := load(t, dir)
			patches, err := shard.ParentPatches(before, p)
			require.NoError(t, err)
			listed, err := yaml.Marshal(patches)
			require.NoError(t, err)
			text := "resources: [base, blue]\n" + c.top + "\npatches:\n" + string(listed)
			require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(text), 0o600))

			after := load(t, dir)
			assert.Contains(t, helmOf(t, after).Args, parentSelector)
			require.Len(t, after.Shards, len(flux.Names()))
			for i, d := range after.Shards {
				assert.Equal(t, before.Shards[i].Deployment, d.Deployment)
			}
		})
	}

	_, err := shard.ParentPatches(load(t, folder(t, dropNamespace, "")), p)
	assert.ErrorContains(t, err, "annotate helm-controller-blue with sharding.fluxcd.io/role: shard")
}

func TestANeighbourThatMissesTheShardsIsNamedWithASelectorThatWorks(t *testing.T) {
	neighbour := func(kind, namespace, spec string) string {
		return fmt.Sprintf("{apiVersion: example.com/v1, kind: %s, metadata: {name: mine, namespace: %s}, spec: {%s}}\n", kind, namespace, spec)
	}
	const parent = "{matchLabels: {app: helm-controller}}"
	for _, text := range []string{
		neighbour("VMPodScrape", "flux-system", "selector: "+parent),
		neighbour("VMPodScrape", "monitoring", "namespaceSelector: {any: true}, selector: {matchExpressions: [{key: app, operator: In, values: [helm-controller]}]}"),
		neighbour("NetworkPolicy", "flux-system", "podSelector: "+parent) + "---\n" + neighbour("CiliumNetworkPolicy", "flux-system", "endpointSelector: {}"),
		neighbour("NetworkPolicy", "vault", "podSelector: {}, ingress: [{from: [{namespaceSelector: {}, podSelector: "+parent+"}]}]"),
	} {
		got := onlyWarning(t, stockWith(t, text))
		assert.Regexp(t, `^(VMPodScrape|NetworkPolicy) mine selects the parent's pods`, got.Message)
		second := regexp.MustCompile(`add a second one with "(.*)"`).FindStringSubmatch(got.Remedy)
		require.NotNil(t, second, got.Remedy)
		b := stockWith(t, strings.Replace(neighbour("VMPodScrape", "flux-system", "selector: {"+second[1]+"}"), "mine", "second", 1)+
			"---\n"+neighbour("VMPodScrape", "flux-system", "selector: "+parent))
		assert.Empty(t, fleetOf(t, b, oneShard).Warnings)
	}
	for _, text := range []string{
		neighbour("VMPodScrape", "other", "selector: "+parent),
		neighbour("VMPodScrape", "flux-system", "selector: {matchLabels: {app: source-controller}}"),
		neighbour("NetworkPolicy", "flux-system", "podSelector: "+parent+", egress: [{to: [{ipBlock: {}}]}]") + "---\n" +
			strings.Replace(neighbour("NetworkPolicy", "flux-system", "podSelector: {matchLabels: {shardgen.dev/controller: helm-controller}}"), "mine", "second", 1),
	} {
		assert.Empty(t, fleetOf(t, stockWith(t, text), oneShard).Warnings, text)
	}
}

func TestALabelThatReachedTheSelectorByAccidentStays(t *testing.T) {
	const identity = "acme.workload.identity/use"
	b := load(t, fixture.Dir(t, map[string]string{
		"flux.yaml":          string(fixture.Kustomize(t, fixture.WithParentPatches(t, stockPath, fixture.Policy(t, oneShard, sourcesToo)))),
		"kustomization.yaml": "resources: [flux.yaml]\nlabels: [{pairs: {" + identity + ": 'true'}, includeSelectors: true}]",
	}))
	fleet := fleetOf(t, b, oneShard, sourcesToo)
	for _, s := range fleet.Shards {
		parent, _ := parentOf(t, b, s.Controller)
		require.Contains(t, parent.Spec.Selector.MatchLabels, identity)
		want := maps.Clone(parent.Spec.Template.Labels)
		delete(want, "app")
		assert.Subset(t, s.Deployment.Spec.Template.Labels, want)
		assert.NotContains(t, s.Deployment.Spec.Template.Labels, "app")
	}
	assertExplained(t, b, fleet)
}

func TestAShardToleratesTheNodesThatItsParentIsBoundTo(t *testing.T) {
	const role = "node-role.kubernetes.io/control-plane"
	tolerates := func(pod *podSpec, key string, effect corev1.TaintEffect) bool {
		return slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool {
			return t.Operator == corev1.TolerationOpExists && (t.Key == "" || t.Key == key) && (t.Effect == "" || t.Effect == effect)
		})
	}
	everything := onPod(func(pod *podSpec) { pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} })
	for _, bind := range []func(*podSpec){
		func(pod *podSpec) { pod.NodeSelector = map[string]string{role: "true"} },
		func(pod *podSpec) {
			term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: role, Operator: corev1.NodeSelectorOpExists}}}
			pod.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
		},
	} {
		b := fixture.Bundle(t, everything, onPod(bind))
		pod := podOf(shardOf(t, b))
		assert.True(t, tolerates(pod, role, corev1.TaintEffectNoSchedule))
		assert.True(t, tolerates(pod, "CriticalAddonsOnly", corev1.TaintEffectNoExecute))
		assert.False(t, tolerates(pod, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute), "it must still leave a dead node")
		assertExplained(t, b, fleetOf(t, b, oneShard))
		assert.Len(t, podOf(shardOf(t, b, "scheduling: {tolerations: [{key: "+role+", operator: Exists}]}")).Tolerations, 1)
	}
	anyLinux := onPod(func(pod *podSpec) { pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"} })
	assert.Empty(t, podOf(shardOf(t, fixture.Bundle(t, everything, anyLinux))).Tolerations)
}

func TestLosingAProxyThatWorkedIsWarnedOf(t *testing.T) {
	for _, noProxy := range []envVar{{Name: "NO_PROXY", Value: ".svc, 10.96.0.1"}, {Name: "no_proxy", Value: "10.96.0.0/12"}, {Name: "NO_PROXY", ValueFrom: fromConfigMap("a")}} {
		b := fixture.Bundle(t, withoutEnv("NO_PROXY"), withEnv(noProxy))
		assert.Contains(t, onlyWarning(t, b).Message, "lose the parent's proxy, which they may need")
		assert.Empty(t, fleetOf(t, b, oneShard, withProxy).Warnings)
		assert.Empty(t, fleetOf(t, b, oneShard, "controllers: [{name: helm-controller, env: {deny: ['*_PROXY', SOURCE_*]}}]").Warnings)
	}
}

func TestAParentThatWatchesAKeyIsBuiltFromWhenItIsNamed(t *testing.T) {
	const core, named = "sharding.fluxcd.io/key=core", "controllers: [{name: helm-controller, parent: flux}]"
	d := fixture.Bundle(t).Deployments[0].Deployment
	d.Spec.Template.Spec.Containers = d.Spec.Template.Spec.Containers[1:2]
	c := &d.Spec.Template.Spec.Containers[0]
	c.Args = flux.Args(c.Args).Set(flux.SelectorFlag, core)
	b := fixture.BundleOf(t, d)

	assert.Contains(t, refusal(t, b).Remedy, "set parent in the policy to one of flux-system/flux")
	assert.Contains(t, controllerOf(shardOf(t, b, named)).Args, shardSelector)
	assert.Equal(t, "choose other keys", refusals(t, b, "shards: {names: [core]}", named)[0].Remedy)

	patches, err := shard.ParentPatches(b, fixture.Policy(t, oneShard, named))
	require.NoError(t, err)
	assert.NotContains(t, patches[0].Patch, flux.SelectorFlag, "the parent goes on serving its key")
}

func TestADeploymentInAShardsPlaceIsRefusedWithTheWayToAdoptIt(t *testing.T) {
	rival := func(metadata, image, key string) string {
		return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: flux-system, %s}, spec: {template: {spec: {containers: "+
			"[{name: manager, image: %s, args: [--watch-label-selector=sharding.fluxcd.io/key=%s]}]}}}}", metadata, image, key)
	}
	for text, says := range map[string]string{
		rival("name: helm-controller-shard0", "helm-controller", "blue"): "which is the name of a shard",
		rival("name: helm-controller-shard0", "nginx", "blue"):           "which is the name of a shard",
		rival("name: by-hand", "helm-controller", "shard0"):              "by-hand already runs helm-controller for the key shard0",
	} {
		got := refusal(t, stockWith(t, text))
		assert.Contains(t, got.Message, says)
		assert.Contains(t, got.Remedy, `without pruning it, and take it over with "shardgen apply --adopt"`)
	}
	for _, text := range []string{
		rival("name: by-hand", "helm-controller", "blue"),
		rival("name: by-hand", "source-controller", "shard0"),
		rival("name: helm-controller-shard0, labels: {app.kubernetes.io/managed-by: shardgen}", "helm-controller", "shard0"),
		rival("name: helm-controller-shard0, uid: read-from-the-cluster", "helm-controller", "shard0"),
	} {
		assert.Empty(t, fleetOf(t, stockWith(t, text), oneShard).Warnings, text)
	}
}

func TestAVariableThatNothingSubstitutedIsNamed(t *testing.T) {
	for says, edit := range map[string]fixture.Edit{
		"args[--concurrent] holds the variable ${workers}": withFlag(flux.HelmController, flux.ConcurrentFlag, "${workers:=8}"),
		"image holds the variable ${registry}":             withImage("${registry}/helm-controller:v1.5.0"),
		"env[REGION] holds the variable ${region}":         withEnv(envVar{Name: "REGION", Value: "eu-${region}"}),
	} {
		got := onlyWarning(t, fixture.Bundle(t, edit))
		assert.Contains(t, got.Message, says)
		assert.Contains(t, got.Remedy, "cluster:Kustomization/")
	}
	replaced := fixture.Bundle(t, withFlag(flux.HelmController, flux.ConcurrentFlag, "${workers:=8}"), withEnv(envVar{Name: "A", Value: "$${escaped}"}))
	assert.Empty(t, fleetOf(t, replaced, oneShard, "concurrent: 4").Warnings)
}

func TestAControllerThatCannotShardIsRefusedAndAnOldOneWarnedOf(t *testing.T) {
	at := func(tag string) *bundle.Bundle { return fixture.Bundle(t, withImage("helm-controller:"+tag)) }
	for _, tag := range []string{"v0.31.2", "v0.37.0", "v0.37.1"} {
		assert.Contains(t, refusal(t, at(tag)).Message, "helm-controller "+tag)
	}
	for _, tag := range []string{"v0.32.0", "v0.37.2", "v1.0.1"} {
		assert.Contains(t, onlyWarning(t, at(tag)).Message, "older than Flux 2.4")
	}
	for _, tag := range []string{"v1.1.0", "nightly"} {
		assert.Empty(t, fleetOf(t, at(tag), oneShard).Warnings)
	}
}

func TestAPatchThatLeavesTwoAlternativesIsRefused(t *testing.T) {
	const volume = "patch: {spec: {template: {spec: {volumes: [{name: scratch, %s ephemeral: {volumeClaimTemplate: {spec: {}}}}]}}}}"
	for patch, says := range map[string]string{
		fmt.Sprintf(volume, ""): "volumes[scratch] has emptyDir and ephemeral",
		patchOfController("readinessProbe: {tcpSocket: {port: 7202}}"):                             "readinessProbe has httpGet and tcpSocket",
		patchOfController("env: [{name: RUNTIME_NAMESPACE, value: a}]"):                            "env[RUNTIME_NAMESPACE] has value and valueFrom",
		patchOfController("env: [{name: RUNTIME_NAMESPACE, valueFrom: {secretKeyRef: {key: a}}}]"): "valueFrom has fieldRef and secretKeyRef",
	} {
		got := refusal(t, fixture.Bundle(t), patch)
		assert.Contains(t, got.Message, says+", of which only one may be set")
		assert.Equal(t, policyLine(6), got.Position)
	}
	assert.Nil(t, podOf(shardOf(t, fixture.Bundle(t), fmt.Sprintf(volume, "emptyDir: null,"))).Volumes[0].EmptyDir)
}

func TestAPatchToAnotherVersionIsNamed(t *testing.T) {
	got := onlyWarning(t, fixture.Bundle(t), patchOfController("image: registry.example/fluxcd/helm-controller:v1.6.0"))
	assert.Contains(t, got.Message, "is at v1.6.0 and the parent at v1.5.0, so apply would report version skew")
	assert.Equal(t, policyLine(6), got.Position)
	assert.Empty(t, fleetOf(t, fixture.Bundle(t), oneShard, patchOfController("image: mirror.example/helm-controller:v1.5.0")).Warnings)
}

func TestTheLargestFleetThatIsAcceptedFitsTheState(t *testing.T) {
	var noise strings.Builder
	for noise.Len() < 40_000 {
		noise.WriteString(rand.Text())
	}
	b := fixture.Bundle(t)
	variable := "env: {set: {CA: " + noise.String() + "}}"
	got := refusals(t, b, "shards: {count: 64}", variable)[0]
	assert.Contains(t, got.Message, "limit of 700 KiB")
	var first int
	_, err := fmt.Sscanf(got.Message, "with shard %d,", &first)
	require.NoError(t, err)

	s := state.Empty()
	stored := &corev1.ConfigMap{}
	for _, built := range fleetOf(t, b, fmt.Sprintf("shards: {count: %d}", first-1), variable).Shards {
		s.Shards[built.Deployment.Name] = &state.Shard{Specs: state.Specs{Good: built.Deployment, Fallback: built.Deployment}}
	}
	require.NoError(t, s.Encode(stored))
	assert.InDelta(t, 670<<10, len(stored.BinaryData["specs.json.gz"]), 35<<10)

	repetitive := "env: {set: {A: " + strings.Repeat("a", 40_000) + "}}"
	assert.Len(t, fleetOf(t, b, "shards: {count: 64}", repetitive).Shards, 64)
	assert.Contains(t, refusals(t, b, "shards: {count: 256}", repetitive)[0].Message, "limit of 4 MiB")
	assert.Len(t, fleetOf(t, b, "shards: {count: 256}").Shards, 256)
}
