package bundle_test

import (
	"fmt"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/input/inputtest"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// tenants returns documents of five kinds for each of n namespaces.
func tenants(n int) string {
	var text strings.Builder
	for i := range n {
		for _, object := range []string{"v1 ServiceAccount flux", "v1 ConfigMap settings", "v1 Service web", "apps/v1 Deployment web", "helm.toolkit.fluxcd.io/v2 HelmRelease web"} {
			f := strings.Fields(object)
			fmt.Fprintf(&text, "---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: team-%d}\n", f[0], f[1], f[2], i)
		}
	}
	return text.String()
}

// entangled is a Flux that draws on other objects in every way that kustomize has.
func entangled(t *testing.T, n int) map[string]string {
	t.Helper()
	return map[string]string{
		"kustomization.yaml": `
resources: [flux, tenants.yaml, list.yaml]
components: [tuning]
nameSuffix: -prod
patches:
  - path: both.yaml
  - patch: '{apiVersion: v1, kind: ServiceAccount, metadata: {name: flux, namespace: team-1, labels: {a: b}}}'
  - {target: {kind: HelmRelease}, patch: '- {op: add, path: /spec, value: {}}'}
patchesStrategicMerge:
  - '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: team-0}, spec: {replicas: 2}}'
transformers: [plugin.yaml]
`,
		"flux/kustomization.yaml": `
resources: [flux.yaml]
namespace: gitops
namePrefix: my-
configMapGenerator: [{name: settings, literals: [a=b]}, {name: unused, files: [flux.yaml]}]
`,
		"flux/flux.yaml": aio(t) + crd,
		"tenants.yaml":   tenants(n),
		"list.yaml": `{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: ConfigMap, metadata: {name: facts, namespace: elsewhere}, data: {class: gold}},
  {apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: elsewhere}}]}`,
		"both.yaml": `
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: team-0}, spec: {suspend: true}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: my-flux, namespace: gitops}
spec: {template: {spec: {containers: [{name: helm-controller, envFrom: [{configMapRef: {name: settings}}]}]}}}
`,
		"tuning/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nreplacements: [{path: class.yaml}]",
		"tuning/class.yaml": `
source: {kind: ConfigMap, name: facts, fieldPath: data.class}
targets: [{select: {kind: Deployment, name: flux}, fieldPaths: [spec.template.spec.priorityClassName], options: {create: true}}]
`,
		"plugin.yaml": `{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a},
  patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: elsewhere}, data: {a: b}}'}`,
	}
}

func TestALargeFolderGivesTheParentThatKustomizeBuilds(t *testing.T) {
	want := helmParent(t, mustRead(t, string(fixture.Kustomize(t, fixture.Dir(t, entangled(t, 2))))))
	pod := want.Spec.Template.Spec
	require.Equal(t, "gold", pod.PriorityClassName)
	require.Equal(t, "my-flux-prod", pod.ServiceAccountName)
	require.Regexp(t, `^my-settings-prod-\w+$`, pod.Containers[0].EnvFrom[0].ConfigMapRef.Name)

	large := entangled(t, 1500)
	assert.Equal(t, want.Deployment, helmParent(t, mustLoad(t, fixture.Dir(t, large))).Deployment)

	a := publish(t, archive(t, large), "")
	a.Kustomization = &kustomizev1.Kustomization{}
	b, err := fetch(t, a)
	require.NoError(t, err)
	assert.Equal(t, want.Deployment, helmParent(t, b).Deployment)
}

func TestALargeFolderKeepsWhatItsEditsName(t *testing.T) {
	const (
		toPriority = "targets: [{select: {kind: Deployment, name: flux}, fieldPaths: [spec.template.spec.priorityClassName], options: {create: true}}]"
		setClass   = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-facts, namespace: one}, data: {class: gold}}"
		fromFacts  = "replacements: [{source: {name: a-facts, fieldPath: data.class}, " + toPriority + "}]"
	)
	for name, edits := range map[string]string{
		"a source by its kind alone":   "replacements: [{source: {kind: Tier, fieldPath: class}, " + toPriority + "}]",
		"a patch by a prefixed name":   "patches: [{patch: '" + setClass + "'}]\n" + fromFacts,
		"a transformer's patch file":   "transformers: [plugin.yaml]\nreplacements: [{source: {kind: Tier, fieldPath: class}, " + toPriority + "}]",
		"a var of an unrelated folder": "configurations: [vars.yaml]\npatches: [{target: {name: flux, kind: Deployment}, patch: '- {op: add, path: /spec/template/spec/priorityClassName, value: $(CLASS)}'}]",
	} {
		t.Run(name, func(t *testing.T) {
			b := mustLoad(t, fixture.Dir(t, map[string]string{
				"kustomization.yaml":      "resources: [flux.yaml, tenants.yaml, tier.yaml, a, b, vars]\n" + edits,
				"flux.yaml":               aio(t),
				"tenants.yaml":            tenants(400),
				"tier.yaml":               "{apiVersion: example.com/v1, kind: Tier, metadata: {name: premium, namespace: elsewhere}, class: gold}",
				"plugin.yaml":             "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: patch.yaml}",
				"patch.yaml":              setClass,
				"vars.yaml":               "varReference: [{kind: Deployment, path: spec/template/spec/priorityClassName}]",
				"a/kustomization.yaml":    "resources: [../base]\nnamePrefix: a-\nnamespace: one",
				"b/kustomization.yaml":    "resources: [../base]\nnamePrefix: b-\nnamespace: two",
				"base/kustomization.yaml": "resources: [facts.yaml]",
				"base/facts.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: facts}, data: {class: tin}}",
				"vars/kustomization.yaml": "resources: [plan.yaml]\nvars: [{name: CLASS, objref: {apiVersion: v1, kind: ConfigMap, name: plan}, fieldref: {fieldpath: data.class}}]",
				"vars/plan.yaml":          "{apiVersion: v1, kind: ConfigMap, metadata: {name: plan, namespace: elsewhere}, data: {class: gold}}",
			}))
			assert.Equal(t, "gold", helmParent(t, b).Spec.Template.Spec.PriorityClassName)
		})
	}
}

func TestThousandsOfReleasesMayEachHaveAPatchBesideFlux(t *testing.T) {
	const releases = 1600
	kustomization := "resources: [flux.yaml, tenants.yaml]\npatches:\n"
	for i := range releases {
		kustomization += fmt.Sprintf("- patch: '{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: team-%d}, spec: {suspend: true}}'\n", i)
	}
	b := mustLoad(t, fixture.Dir(t, map[string]string{"kustomization.yaml": kustomization, "flux.yaml": aio(t), "tenants.yaml": tenants(releases)}))
	assert.Equal(t, helmParent(t, mustRead(t, aio(t))).Deployment, helmParent(t, b).Deployment)
}

func TestAFileThatManyOverlaysNameCountsOnce(t *testing.T) {
	files := map[string]string{"shared.yaml": padded(aio(t), 300<<10)}
	top := "resources:\n"
	for i := range 60 {
		top += fmt.Sprintf("- o%d\n", i)
		files[fmt.Sprintf("o%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../shared.yaml]\nnamespace: n%d", i)
	}
	files["kustomization.yaml"] = top
	assert.Len(t, mustLoad(t, fixture.Dir(t, files)).Deployments, 60)
}

func TestAnObjectTooLargeToParseIsPassedOverIfItIsNotFluxs(t *testing.T) {
	list := "data:\n  a: [" + strings.Repeat("1,", 200_000) + "]\n"
	unused := "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: big\n" + list
	used := "---\napiVersion: v1\nkind: Service\nmetadata:\n  name: big\n" + list
	want := content(t, mustRead(t, aio(t)))
	for _, folder := range []map[string]string{{}, {"kustomization.yaml": "resources: [a.yaml]"}} {
		folder["a.yaml"] = aio(t) + unused
		assert.Equal(t, want, content(t, mustLoad(t, fixture.Dir(t, folder))))
		folder["a.yaml"] = aio(t) + used
		_, err := bundle.Load(fixture.Dir(t, folder))
		assert.Contains(t, inputtest.Only(t, err).Message, "limit of 100000 entries")
	}
}

func TestAPatchIsHeldToTheLimitsWhereverItIsWritten(t *testing.T) {
	const self = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: flux}, spec: &a {b: *a}}"
	const depth, memory = "limit of 100 levels", "limit of 160 MiB of memory"
	for kustomization, limit := range map[string]string{
		"patches: [{patch: 'SELF'}]":                               depth,
		"patches: [{path: patch.yaml}]":                            depth,
		"patchesStrategicMerge: ['SELF']":                          depth,
		"patchesJson6902: [{target: {name: flux}, patch: 'SELF'}]": depth,
		"replacements: [{path: patch.yaml}]":                       depth,
		"configurations: [patch.yaml]":                             depth,
		"transformers: [plugins/plugin.yaml]":                      memory,
		"transformers: [plugins]":                                  memory,
	} {
		files := map[string]string{
			"flux.yaml": aio(t), "patch.yaml": self,
			"kustomization.yaml":         "resources: [flux.yaml]\n" + strings.ReplaceAll(kustomization, "SELF", self),
			"plugins/kustomization.yaml": "resources: [plugin.yaml]",
			"plugins/plugin.yaml":        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, patch: '" + self + "'}",
		}
		_, err := bundle.Load(fixture.Dir(t, files))
		assert.Contains(t, inputtest.Only(t, err).Message, limit, kustomization)
	}
}

func TestAFewCopiesAreFine(t *testing.T) {
	patch := strings.Repeat("- {target: {kind: Deployment}, patch: '- {op: copy, from: /metadata/name, path: /spec/template/spec/priorityClassName}'}\n", 30)
	b := mustLoad(t, fixture.Dir(t, map[string]string{"flux.yaml": stock(t), "kustomization.yaml": "resources: [flux.yaml]\npatches:\n" + patch}))
	assert.Equal(t, "helm-controller", helmParent(t, b).Spec.Template.Spec.PriorityClassName)
}

func TestAFileOfWhichKustomizeReadsOneDocumentIsRefused(t *testing.T) {
	forms := inputtest.Encodings(t, aio(t))
	for _, name := range []string{"UTF-16 LE", "CR"} {
		_, err := bundle.Load(fixture.Dir(t, map[string]string{"flux.yaml": forms[name], "kustomization.yaml": "resources: [flux.yaml]"}))
		assert.Contains(t, inputtest.Only(t, err).Remedy, "save it as UTF-8", name)
	}
}
