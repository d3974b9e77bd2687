package bootstrap

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func TestPlainKustomizeBuildsEveryFolder(t *testing.T) {
	r := newRepo(t, nil)
	r.bootstrap()
	var built []string
	require.NoError(t, fs.WalkDir(os.DirFS(r.top), ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Base(name) == "kustomization.yaml" {
			built = append(built, path.Dir(name))
			_, err = krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), filepath.Join(r.top, path.Dir(name)))
		}
		return err
	}))
	assert.Contains(t, built, overlayDir)
}

func TestFluxIsPatchedWhereverItsKustomizationIs(t *testing.T) {
	sync := read(t, "testdata/gotk-sync.yaml") + release("team-c")
	const fluxDir = clusterDir + "/flux-system"
	appliesItself := strings.Replace(sync, clusterDir, fluxDir, 1)
	for name, c := range map[string]struct {
		owners          tree
		passed, applied string
		warning         string
	}{
		"it has none": {tree{fluxKustomization: "", fluxDir + "/more/team.yaml": strings.Replace(team, "-a", "-b", 1)},
			clusterDir, clusterDir, "flux-system/kustomization.yaml: warning: this is new"},
		"the cluster's lists its files": {
			tree{fluxKustomization: "", topKustomization: "resources:\n- flux-system/gotk-components.yaml\n- flux-system/gotk-sync.yaml\n- teams.yaml\n"},
			clusterDir, clusterDir, "^$"},
		"spec.path is its own folder":         {tree{gotkSync: appliesItself}, fluxDir, fluxDir, "^$"},
		"that, and the one above is passed":   {tree{gotkSync: appliesItself}, clusterDir, fluxDir, "^$"},
		"that, and it has none":               {tree{gotkSync: appliesItself, fluxKustomization: ""}, fluxDir, fluxDir, "this is new"},
		"it is passed in the cluster's stead": {nil, fluxDir, clusterDir, "^$"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, c.owners)
			r.cluster = c.passed
			assert.Regexp(t, c.warning, r.bootstrap().Warnings.Error())
			r.cluster = c.applied
			flux := r.commit()
			assert.Contains(t, flux.parent("helm-controller").Args, selector)
			assert.Equal(t, []string{defaultAnchor}, anchors(flux.cluster))
			assert.Contains(t, flux.shards(), "helm-controller-shard1")
			assert.Equal(t, "cluster:Kustomization/flux-system/flux-system", flux.settings()["SHARDGEN_BUNDLE"])
		})
	}
}

func TestTerraformIsNamedUntilItKeepsTheKustomization(t *testing.T) {
	const resource = "# Flux\n\nresource \"flux_bootstrap_git\" \"this\" {\n  path = \"clusters/prod\"\n"
	const override = `kustomization_override = try(file("${path.module}/../clusters/prod/flux-system/kustomization.yaml"), null)`
	r := newRepo(t, tree{"infra/flux.tf": resource + "}\n", "infra/.terraform/modules/example.tf": resource + "}\n", ".sourceignore": "infra/\n"})
	warnings := r.bootstrap().Warnings
	require.Len(t, warnings, 1)
	assert.Equal(t, filepath.Join(r.top, "infra/flux.tf")+":3", warnings[0].Position.String())
	assert.Contains(t, warnings[0].Remedy, override)

	r.write(tree{"infra/flux.tf": resource + override + "\n}\n"})
	assert.Empty(t, r.bootstrap().Warnings)
}

func TestTheJobMayReadTheSecretsOfFluxsVariablesAndNoOther(t *testing.T) {
	r := newRepo(t, nil)
	r.replace(gotkSync, "  prune: true", "  prune: true\n  postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: proxy}]}")
	r.bootstrap()
	assert.Contains(t, decode[rbacv1.Role](t, r.commit().overlay, "Role", "shardgen").Rules,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"proxy"}, Verbs: []string{"get"}})
}
