package bootstrap

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func (r repo) link(name, target string) {
	require.NoError(r, os.MkdirAll(filepath.Dir(filepath.Join(r.top, name)), 0o750))
	require.NoError(r, os.Symlink(target, filepath.Join(r.top, name)))
}

// refusesPlan is refuses for a repository with links to folders.
func (r repo) refusesPlan(message string) {
	r.Helper()
	_, err := r.plan()
	require.Error(r, err)
	assert.Regexp(r, message, err.Error())
}

func TestAClusterThatBuildsOnThisOnesFluxIsLeftAlone(t *testing.T) {
	for name, share := range map[string]func(repo){
		"by a path": func(r repo) {
			r.write(tree{"clusters/staging/kustomization.yaml": "resources: [../prod/flux-system]\n"})
		},
		"by a link": func(r repo) { r.link("clusters/staging/flux-system", "../prod/flux-system") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, tree{topKustomization: "resources: [flux-system, teams.yaml]\n"})
			share(r)
			for _, change := range r.bootstrap().Changes {
				assert.NotContains(t, change.Path, "flux-system")
			}
			assert.Empty(t, r.bootstrap().Changes)

			require.NoError(t, os.RemoveAll(filepath.Join(r.top, "clusters/staging")))
			assert.Empty(t, r.bootstrap().Changes, "the patch stays where it is")
			installed := r.commit()
			assert.Contains(t, installed.parent(flux.HelmController).Args, selector)
			assert.Equal(t, []string{defaultAnchor}, anchors(installed.cluster))
		})
	}
}

func TestAClusterThatBuildsOnAllOfThisOneIsNamed(t *testing.T) {
	newRepo(t, tree{
		topKustomization:                      "resources: [flux-system, teams.yaml]\n",
		"clusters/staging/kustomization.yaml": "resources: [../prod]\n",
	}).refuses(`prod/kustomization.yaml: \S+staging/kustomization.yaml builds on this too`)
}

func TestAnInstallThatItsOwnerHasSinceSharedIsUpgraded(t *testing.T) {
	r := newRepo(t, tree{topKustomization: "resources: [flux-system, teams.yaml]\n"})
	r.bootstrap()
	r.write(tree{"clusters/staging/kustomization.yaml": "resources: [../prod]\n"})
	assert.Len(t, r.bootstrap(func(request *Request) { request.Image.Tag = "v3" }).Changes, 1)
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	r := newRepo(t, nil)
	r.link("clusters/staging/flux-system", "../prod/flux-system")
	r.cluster = "clusters/staging"
	r.refusesPlan(`staging/flux-system: is a link`)

	r = newRepo(t, nil)
	r.link(clusterDir+"/shardgen", t.TempDir())
	r.refusesPlan(`prod/shardgen: is a link`)
}

func TestAllThatIsWrittenGetsCommitted(t *testing.T) {
	r := newRepo(t, tree{".gitignore": "base/\n*.json\n"})
	r.git("init", "--template=")
	r.refuses(`overlay/base/\S+: Git ignores this file`)

	r.write(tree{".gitignore": "*.json\n"})
	r.bootstrap()
	r.git("add", "-A")
	assert.Empty(t, r.git("ls-files", "--others"))
}

func TestTheJobGetsItsParentsFromAnyRepositoryThatFluxCanBuild(t *testing.T) {
	const (
		remoteFlux  = "'https://git.example/fluxcd/flux2//manifests/install?ref=v2.8.0'"
		remotePatch = "patches:\n- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: remote}, spec: {replicas: 2}}'\n"
	)
	for name, c := range map[string]struct {
		owners                 tree
		bundle, why, patchedIn string
	}{
		"a remote resource beside Flux": {
			tree{topKustomization: "resources: [flux-system, teams.yaml, 'https://example.com/remote.yaml']\n" + remotePatch},
			"cluster:live/flux-system", "remote.yaml", clusterDir + "/flux-system",
		},
		"Flux itself is remote": {
			tree{components: "", fluxKustomization: "resources: [" + remoteFlux + ", gotk-sync.yaml]\n"},
			"cluster:live/flux-system", "manifests/install", clusterDir + "/flux-system",
		},
		"the artifact is served over mutual TLS": {
			tree{fluxKustomization: plain + patched("Deployment", "source-controller",
				"{op: add, path: /spec/template/spec/containers/0/args/-, value: --authorized-artifact-client-spiffe-id=spiffe://flux}")},
			"cluster:live/flux-system", "no identity", clusterDir + "/flux-system",
		},
		"a parent uses a Secret that is generated from an encrypted file": {
			tree{
				gotkSync: strings.Replace(read(t, "testdata/gotk-sync.yaml"), "prune: true", "prune: true\n  decryption: {provider: sops}", 1),
				fluxKustomization: plain + "secretGenerator: [{name: proxy, namespace: flux-system, literals: ['a=ENC[]']}]\n" +
					patched("Deployment", "source-controller", "{op: add, path: /spec/template/spec/containers/0/envFrom, value: [{secretRef: {name: proxy}}]}"),
			},
			"cluster:live/flux-system", "only Flux can decrypt", clusterDir + "/flux-system",
		},
		"the cluster's kustomization takes the controllers from a base": {
			tree{components: "", fluxKustomization: "resources: [gotk-sync.yaml]\n", "base/flux.yaml": stock(t),
				topKustomization: "resources: [flux-system, teams.yaml, ../../base/flux.yaml]\n"},
			"cluster:Kustomization/flux-system/flux-system", "^$", clusterDir,
		},
		"another Kustomization applies the controllers": {
			tree{components: "", fluxKustomization: "resources: [gotk-sync.yaml]\n", "infra/flux/all.yaml": stock(t),
				"infra/flux/kustomization.yaml": "resources: [all.yaml]\n", clusterDir + "/flux.yaml": delivers("flux", "./infra/flux", ownSource, "prune: true")},
			"cluster:Kustomization/flux-system/flux", "^$", "infra/flux",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, c.owners)
			result := r.bootstrap()
			assert.Empty(t, result.Warnings)
			assert.Regexp(t, c.why, result.WhyLive)
			assert.Contains(t, result.Outlook.Tenants, "team-a")
			assert.Contains(t, read(t, r.top, c.patchedIn, "shardgen-parents.yaml"), selector)
			assert.Equal(t, c.bundle, applied{T: t, overlay: r.applyFolder(overlayDir)}.settings()["SHARDGEN_BUNDLE"])
			assert.Empty(t, r.bootstrap().Changes)
		})
	}
}

func TestANamespaceWithMostReleasesIsPointedToShared(t *testing.T) {
	var releases string
	for n := range 12 {
		releases += strings.Replace(release("apps"), "web", fmt.Sprint("web-", n), 1)
	}
	r := newRepo(t, tree{clusterDir + "/apps.yaml": releases})
	assert.Regexp(t, `^\S+policy.yaml: warning: the tenant apps has 12 of the 13 .* spec.placement.shared: \[apps\]$`, r.bootstrap().Warnings.Error())

	r.write(tree{policyFile: policyText("default", "placement: {objects: all, shared: [apps]}")})
	r.replace(policyFile, "count: 1", "count: 2")
	result := r.bootstrap()
	assert.NotContains(t, result.Warnings.Error(), "shared")
	assert.InDelta(t, result.Outlook.Loads[0].Objects, result.Outlook.Loads[1].Objects, 1)
}

func TestTheRemedyForTerraformIsSafeForEveryClusterOfAModule(t *testing.T) {
	resource := func(path string) string {
		return "resource \"flux_bootstrap_git\" \"this\" {\n  path = " + path + "\n}\n"
	}
	r := newRepo(t, tree{
		"modules/a/main.tf": resource(`"clusters/${var.name}" # ours`),
		"modules/b/main.tf": resource("var.folder # ours"),
		"staging/main.tf":   resource(`"clusters/staging"`),
	})
	var remedies []string
	for _, warning := range r.bootstrap().Warnings {
		remedies = append(remedies, warning.Remedy)
	}
	assert.Equal(t, []string{
		`give it kustomization_override = try(file("${path.module}/../../clusters/${var.name}/flux-system/kustomization.yaml"), null)`,
		`give it kustomization_override = try(file("${path.module}/../../${var.folder}/flux-system/kustomization.yaml"), null)`,
	}, remedies)
}
