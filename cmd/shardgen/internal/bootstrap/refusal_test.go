package bootstrap

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/flux-shardgen/shardgen/generator/problem"
)

func (r repo) refuses(message string, options ...option) {
	r.Helper()
	before := r.tree()
	_, err := r.plan(options...)
	require.ErrorAs(r, err, new(problem.List))
	assert.Regexp(r, message, err.Error())
	assert.Equal(r, before, r.tree())
}

func TestADoubtIsRefusedWithItsCause(t *testing.T) {
	sync := read(t, "testdata/gotk-sync.yaml")
	lockdown := read(t, "testdata/lockdown.yaml")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	const onFlux = "resources: [flux-system]\n"
	for message, owners := range map[string]tree{
		`flux-system/kustomization.yaml:\d+: .*patches`:                              {fluxKustomization: lockdown + "patches: []\n"},
		`prod/kustomization.yaml:\d+: .*resources`:                                   {topKustomization: onFlux + onFlux},
		`flux-system/kustomization.yaml.*UTF-8`:                                      {fluxKustomization: utf16},
		`has no gotk-sync.yaml .* FluxInstance`:                                      {gotkSync: "", components: ""},
		`applies none of Flux's controllers.*--watch-label-selector.*"shardgen init`: {components: "", fluxKustomization: "resources: [gotk-sync.yaml]\n"},
		`^.{1,600}$`: {fluxKustomization: plain + "patches:\n- patch: |\n" + strings.Repeat("    - not a patch\n", 100)},
		`cannot be edited: .* add shardgen-parents.yaml to its transformers yourself`: {fluxKustomization: plain + "transformers: null\n"},
		`is in no Git clone`:                        {fluxKustomization: "resources: [gotk-components.yaml]\n"},
		`holds more than one Flux`:                  {clusterDir + "/old/kustomization.yaml": plain, clusterDir + "/old/gotk-sync.yaml": sync},
		`applies ./clusters/staging, which is not`:  {gotkSync: strings.ReplaceAll(sync, "prod", "staging")},
		`applies neither a Flux Kustomization`:      {topKustomization: "resources: [teams.yaml]\n"},
		`prod/shardgen: exists, and is not what`:    {clusterDir + "/shardgen/notes.txt": "mine"},
		`Flux's source would leave this file out`:   {".sourceignore": "base/\n"},
		`let it in, in .* the source's spec.ignore`: {gotkSync: strings.Replace(sync, "  ref:", "  ignore: shardgen\n  ref:", 1)},
		`whose path ./clusters/other is not an overlay`: {clusterDir + "/other.yaml": strings.NewReplacer("prod", "other",
			"  name: flux-system\n  name", "  name: shardgen\n  name").Replace(sync)},
		`rename or redirect the Flux Kustomization`: {topKustomization: onFlux + patched("Kustomization", "shardgen",
			"{op: add, path: /spec/path, value: ./elsewhere}")},
		`helm-controller.* also watches the shards'`: {topKustomization: onFlux + patched("Deployment", "helm-controller",
			"{op: add, path: /spec/template/spec/containers/0/args, value: []}")},
		`also alter Deployment/flux-system/helm-controller`: {topKustomization: onFlux + patched("Deployment", "helm-controller",
			"{op: copy, from: /spec/template/spec/containers/0/args, path: /spec/template/spec/containers/0/command}")},
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			newRepo(t, owners).refuses(message)
		})
	}
}

func TestAnEditedParentPatchIsRefused(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	r.replace(parentPatch, "\ntarget:", "\nnote: mine\ntarget:")
	r.refuses(`(?s)shardgen-parents.yaml: is not as shardgen wrote it: .*note.*restore it from Git`)
}

func TestAnAbsentFolderIsRefused(t *testing.T) {
	r := newRepo(t, nil)
	r.cluster = "clusters/absent"
	r.refuses(`is not a folder .* "flux bootstrap"`)
}

func TestPlacementIsRefusedForParentsThatWatchOneNamespace(t *testing.T) {
	r := newRepo(t, tree{fluxKustomization: plain + patched("Deployment", "helm-controller",
		"{op: add, path: /spec/template/spec/containers/0/args/-, value: --watch-all-namespaces=false}")})
	r.refuses(`helm-controller has --watch-all-namespaces=false.*no spec.placement`, r.withPolicy("default", "placement: {namespaces: [a]}"))
	assert.NotEmpty(t, r.bootstrap(r.withPolicy("default")).Changes)
}

func TestAPolicyIsCheckedAndNeverOverwritten(t *testing.T) {
	r := newRepo(t, nil)
	r.refuses(`policy.yaml:6: .*concurent`, r.withPolicy("default", "concurent: 2"))
	given := r.withPolicy("default")
	r.bootstrap(given)
	assert.Empty(t, r.bootstrap(given).Changes)
	r.replace(policyFile, "count: 1", "count: 4")
	r.refuses(`overlay/policy.yaml: differs from .* never overwritten`, given)
}
