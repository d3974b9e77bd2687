package process

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	guide      = "docs/install.md"
	production = "clusters/production/"
	anchorName = "shardgen-default-anchor"
)

var codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

// recipe returns the code blocks of a language that follow a page's heading.
func recipe(t *testing.T, page, heading, language string) (blocks []string) {
	t.Helper()
	_, section, found := strings.Cut(fixture.Text(t, page), "# "+heading+"\n")
	require.True(t, found, "%s has no heading %q", page, heading)
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range codeBlock.FindAllStringSubmatch(section, -1) {
		if block[1] == language {
			blocks = append(blocks, block[2])
		}
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// shell runs a script as a user would, with the sandbox's shardgen and kubectl.
func shell(t *testing.T, dir, script string, variables ...string) string {
	t.Helper()
	cmd := command("sh", "-ec", script)
	path := strings.Join([]string{filepath.Dir(shardgen), filepath.Dir(box.Kubectl), os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Dir = dir
	cmd.Env = slices.Concat(cmd.Env, []string{"PATH=" + path}, variables)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// bootstrapped returns a clone of a repository as "flux bootstrap" leaves it, with tenant lockdown.
func bootstrapped(t *testing.T, components string) string {
	t.Helper()
	const samples = "cmd/shardgen/internal/bootstrap/testdata/"
	dir := fixture.Dir(t, map[string]string{
		production + "flux-system/gotk-components.yaml": read(t, components),
		production + "flux-system/gotk-sync.yaml":       strings.ReplaceAll(fixture.Text(t, samples+"gotk-sync.yaml"), "prod", "production"),
		production + "flux-system/kustomization.yaml":   fixture.Text(t, samples+"lockdown.yaml"),
		production + "kustomization.yaml":               "resources:\n  - flux-system\n",
	})
	shell(t, dir, `git init -q --bare "$ORIGIN"; git init -q; git remote add origin "$ORIGIN"
		git config user.name test; git config user.email test@example.com
		git add -A; git commit -qm Bootstrap; git tag before; git push -qu origin HEAD`, "ORIGIN="+t.TempDir())
	return dir
}

// deliver applies a folder of a repository, built as kustomize-controller builds it.
func deliver(t *testing.T, repository, folder string) {
	t.Helper()
	built, err := kustomize.SecureBuild(repository, filepath.Join(repository, folder), false)
	require.NoError(t, err)
	for _, object := range built.Resources() {
		if object.GetKind() == "CustomResourceDefinition" { // the sandbox has its own
			require.NoError(t, built.Remove(object.CurId()))
		}
	}
	manifests, err := built.AsYaml()
	require.NoError(t, err)
	require.NoError(t, box.Install(t.Context(), manifests))
}

// withoutFlux leaves the cluster with no parent.
func withoutFlux(t *testing.T) {
	t.Helper()
	reset(t)
	must(t, box.Kubectl, "-n", namespace, "delete", "deployment/flux")
}

func shardArgs(t *testing.T, name string) []string {
	t.Helper()
	var d appsv1.Deployment
	require.NoError(t, box.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &d))
	return d.Spec.Template.Spec.Containers[0].Args
}

func TestTheReadmeShardsAPublishedFluxAndTheGuideRemovesIt(t *testing.T) {
	dir := bootstrapped(t, fixture.Real(t, "flux-2.8.8.yaml"))
	shell(t, dir, recipe(t, "README.md", "shardgen", "sh")[2])

	withoutFlux(t)
	deliver(t, dir, production)
	t.Cleanup(func() { must(t, box.Kubectl, "delete", "clusterrole", anchorName) })
	deliver(t, dir, production+"shardgen/overlay")
	// The sandbox has no source-controller to serve the artifact.
	shell(t, filepath.Join(dir, production), `shardgen apply --bundle . --policy shardgen/overlay/policy.yaml --kubeconfig "$JOB"`, "JOB="+jobKubeconfig(t, namespace))
	assert.Subset(t, shardArgs(t, "kustomize-controller-shard1"), []string{"--no-cross-namespace-refs=true", "--watch-label-selector=" + keyLabel + "=shard1"})

	shell(t, dir, recipe(t, guide, "Hand back first", "sh")[0])
	assert.Empty(t, must(t, box.Kubectl, "get", "deployments,mutatingadmissionpolicies", "-A", "-o=name", "-l", "shardgen.dev/policy"))
	shell(t, dir, strings.Join(recipe(t, guide, "Uninstall", "sh"), ""))
	assert.Empty(t, shell(t, dir, "git diff before @{upstream}; git status --porcelain"))
}

// anchorIn returns the anchor that a build holds, or nil.
func anchorIn(t *testing.T, repository, folder string) *unstructured.Unstructured {
	t.Helper()
	built, err := kustomize.SecureBuild(repository, filepath.Join(repository, folder), false)
	require.NoError(t, err)
	for _, object := range built.Resources() {
		if object.GetName() == anchorName {
			anchor, err := ssautils.ReadObject(strings.NewReader(object.MustYaml()))
			require.NoError(t, err)
			return anchor
		}
	}
	return nil
}

// The library is the one with which Flux's CLI and kustomize-controller apply and prune.
func TestFluxKeepsTheAnchorUntilTheInstallIsReverted(t *testing.T) {
	dir := bootstrapped(t, fixture.Path("testdata/bundles/stock.yaml"))
	shell(t, dir, recipe(t, guide, "Bootstrap", "sh")[0])
	anchor := anchorIn(t, dir, production)
	require.NotNil(t, anchor)
	documented, err := ssautils.ReadObject(strings.NewReader(recipe(t, guide, "The anchor", "yaml")[0]))
	require.NoError(t, err)
	assert.Equal(t, documented, anchor)

	cli := ssa.NewResourceManager(box.Client, nil, ssa.Owner{Field: "flux", Group: "fluxcd.io"})
	controller := ssa.NewResourceManager(box.Client, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	apply := func(manager *ssa.ResourceManager, object *unstructured.Unstructured) ssa.Action {
		change, err := manager.Apply(t.Context(), object, ssa.ApplyOptions{Force: true})
		require.NoError(t, err)
		return change.Action
	}
	uid := func() string {
		return must(t, box.Kubectl, "get", "clusterrole", anchorName, "--ignore-not-found", "-o", "jsonpath={.metadata.uid}")
	}
	apply(cli, anchor.DeepCopy())
	first := uid()
	require.NotEmpty(t, first)

	owned := anchor.DeepCopy()
	controller.SetOwnerLabels([]*unstructured.Unstructured{owned}, "flux-system", namespace)
	assert.Equal(t, ssa.ConfiguredAction, apply(controller, owned))
	assert.Equal(t, ssa.UnchangedAction, apply(controller, owned), "its empty rules are no drift")
	apply(cli, anchor.DeepCopy())
	assert.Equal(t, first, uid())

	shell(t, dir, recipe(t, guide, "Revert", "sh")[0])
	assert.Empty(t, shell(t, dir, "git diff before @{upstream}; git status --porcelain"))
	require.Nil(t, anchorIn(t, dir, production))
	prune := ssa.DefaultDeleteOptions()
	prune.Inclusions = controller.GetOwnerLabels("flux-system", namespace)
	_, err = controller.Delete(t.Context(), owned, prune)
	require.NoError(t, err)
	assert.Empty(t, uid())
}

func TestTheReviewWorkflowShowsAFluxUpgradeAndTheClustersOwnPatch(t *testing.T) {
	var workflow struct {
		// YAML 1.1 reads the key "on" as true.
		On struct {
			PullRequest struct{ Paths []string } `json:"pull_request"`
		} `json:"true"`
		Jobs map[string]struct {
			Env   map[string]string
			Steps []struct{ Run string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(recipe(t, "docs/review.md", "In CI", "yaml")[0]), &workflow))
	dir := bootstrapped(t, fixture.Path("testdata/bundles/stock.yaml"))
	shell(t, dir, recipe(t, guide, "Bootstrap", "sh")[0]+"git clone -q . .base")

	components := filepath.Join(dir, production, "flux-system/gotk-components.yaml")
	require.NoError(t, os.WriteFile(components, []byte(strings.ReplaceAll(read(t, components), "v1.6.0", "v1.6.1")), 0o600))
	top := filepath.Join(dir, production, "kustomization.yaml")
	const patch = "patches: [{target: {name: helm-controller, kind: Deployment}, patch: '- {op: add, path: /spec/template/spec/priorityClassName, value: raised}'}]\n"
	require.NoError(t, os.WriteFile(top, []byte(read(t, top)+patch), 0o600))
	watched := shell(t, dir, "git diff --name-only -- '"+strings.Join(workflow.On.PullRequest.Paths, "' '")+"'")
	assert.Equal(t, shell(t, dir, "git diff --name-only"), watched)

	job := workflow.Jobs["review"]
	summary := filepath.Join(t.TempDir(), "summary")
	variables := []string{"GITHUB_STEP_SUMMARY=" + summary}
	for name, value := range job.Env {
		variables = append(variables, name+"="+value)
	}
	for _, step := range job.Steps {
		if strings.HasPrefix(step.Run, "shardgen") {
			shell(t, dir, step.Run, variables...)
		}
	}
	assert.Regexp(t, `\+ +image: .*helm-controller:v1.6.1`, read(t, summary))
	assert.Regexp(t, `\+ +priorityClassName: raised`, read(t, summary))
}

// initialise follows the guide beside the running Flux, and does the Job's work with its rights and settings.
func initialise(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	shell(t, dir, recipe(t, guide, "Other ways in", "sh")[0])
	must(t, box.Kubectl, "apply", "--server-side", "--force-conflicts", "-k", filepath.Join(dir, "shardgen"))
	source := must(t, box.Kubectl, "-n", namespace, "get", "configmaps", "-o", "jsonpath={.items[*].data.SHARDGEN_BUNDLE}")
	shell(t, dir, `shardgen apply --check --policy shardgen/policy.yaml --kubeconfig "$JOB"`, "JOB="+jobKubeconfig(t, namespace), "SHARDGEN_BUNDLE="+source)
	assert.Contains(t, shardArgs(t, shard0), "--watch-label-selector="+keyLabel+"=shard0")
}

// installStock starts a stock Flux with the given patches, which must prepare its three main controllers.
func installStock(t *testing.T, patches []types.Patch) {
	t.Helper()
	withoutFlux(t)
	kustomization, err := json.Marshal(types.Kustomization{Resources: []string{"flux.yaml"}, Patches: patches})
	require.NoError(t, err)
	dir := fixture.Dir(t, map[string]string{"flux.yaml": fixture.Text(t, "testdata/bundles/stock.yaml"), "kustomization.yaml": string(kustomization)})
	require.NoError(t, box.Install(t.Context(), fixture.Kustomize(t, dir)))
	must(t, box.Kubectl, "-n", namespace, "wait", "deployments", "--all", "--for=condition=Available")
	must(t, shardgen, "validate", "--bundle=cluster:live/"+namespace, "--policy", fixture.Path("policies/stock-flux.yaml"))
}

// The operator appends spec.kustomize.patches to its own kustomization, as Flux does with the spec.patches of an OCI artifact.
func TestTheFluxOperatorRecipe(t *testing.T) {
	var instance struct {
		Spec struct{ Kustomize types.Kustomization }
	}
	require.NoError(t, yaml.Unmarshal([]byte(recipe(t, guide, "flux-operator", "yaml")[0]), &instance))
	installStock(t, instance.Spec.Kustomize.Patches)
	initialise(t)
}

// The chart appends each controller's container.additionalArgs to its own.
func TestTheHelmChartRecipe(t *testing.T) {
	type controller struct {
		Container struct{ AdditionalArgs []string }
	}
	var values struct {
		SourceController, KustomizeController, HelmController controller
		ExtraObjects                                          []rbacv1.ClusterRole
	}
	require.NoError(t, yaml.UnmarshalStrict([]byte(recipe(t, guide, "The community Helm chart", "yaml")[0]), &values))
	var anchor rbacv1.ClusterRole
	require.NoError(t, yaml.UnmarshalStrict([]byte(recipe(t, guide, "The anchor", "yaml")[0]), &anchor))
	assert.Equal(t, []rbacv1.ClusterRole{anchor}, values.ExtraObjects)

	var patches []types.Patch
	for name, controller := range map[string]controller{
		"source-controller": values.SourceController, "kustomize-controller": values.KustomizeController, "helm-controller": values.HelmController,
	} {
		for _, arg := range controller.Container.AdditionalArgs {
			target := &types.Selector{}
			target.Kind = "Deployment"
			target.Name = name
			patches = append(patches, types.Patch{Target: target, Patch: "- {op: add, path: /spec/template/spec/containers/0/args/-, value: '" + arg + "'}"})
		}
	}
	installStock(t, patches)
	initialise(t)
}

func TestThePlainManifestsRecipe(t *testing.T) {
	dir := fixture.Dir(t, map[string]string{"flux.yaml": fixture.Text(t, "testdata/bundles/stock.yaml")})
	patches := shell(t, dir, recipe(t, guide, "Plain manifests", "sh")[0])
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [flux.yaml]\n"+patches), 0o600))
	must(t, shardgen, "validate", "--bundle", dir)
}

func TestTheFluxAIORecipe(t *testing.T) {
	published := fixture.Dir(t, map[string]string{"flux.yaml": read(t, fixture.Real(t, "flux-aio-2.8.0.yaml")), "kustomization.yaml": "resources: [flux.yaml]"})
	withoutFlux(t)
	deliver(t, published, ".")
	must(t, box.Kubectl, "-n", namespace, "wait", "deployment/flux", "--for=condition=Available")
	initialise(t)
}

func TestThePodRecipeChangesBothPods(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "overlay")
	must(t, shardgen, "init", dir, "--image=shardgen:v1", "--bundle", aio)
	kustomization := filepath.Join(dir, "kustomization.yaml")
	require.NoError(t, os.WriteFile(kustomization, []byte(read(t, kustomization)+recipe(t, guide, "The pod", "yaml")[0]), 0o600))
	assert.Equal(t, 2, strings.Count(string(fixture.Kustomize(t, dir)), "memory: 384Mi"))
}

func TestTheTimeoutRecipeChangesOnlyTheCronJob(t *testing.T) {
	dir := install(t, two)
	kustomization := filepath.Join(dir, "kustomization.yaml")
	upgrade := installed(t, "shardgen-upgrade", &batchv1.Job{}).Spec
	require.NoError(t, os.WriteFile(kustomization, []byte(read(t, kustomization)+recipe(t, guide, "Timeouts", "yaml")[0]), 0o600))
	must(t, box.Kubectl, "apply", "--server-side", "-k", dir)

	scheduled := installed(t, "shardgen", &batchv1.CronJob{}).Spec.JobTemplate.Spec
	assert.Equal(t, 9*time.Minute, lastTimeout(t, scheduled.Template.Spec))
	assert.EqualValues(t, 660, *scheduled.ActiveDeadlineSeconds)
	assert.Equal(t, upgrade, installed(t, "shardgen-upgrade", &batchv1.Job{}).Spec)
}
