package bootstrap

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	clusterDir        = "clusters/prod"
	components        = clusterDir + "/flux-system/gotk-components.yaml"
	gotkSync          = clusterDir + "/flux-system/gotk-sync.yaml"
	fluxKustomization = clusterDir + "/flux-system/kustomization.yaml"
	parentPatch       = clusterDir + "/flux-system/shardgen-parents.yaml"
	anchorManifest    = clusterDir + "/flux-system/shardgen-anchor.yaml"
	topKustomization  = clusterDir + "/kustomization.yaml"
	overlayDir        = clusterDir + "/shardgen/overlay"
	policyFile        = overlayDir + "/policy.yaml"

	selector = "--watch-label-selector=!sharding.fluxcd.io/key"
	plain    = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n- gotk-components.yaml\n- gotk-sync.yaml\n"
	team     = "apiVersion: v1\nkind: Namespace\nmetadata: {name: team-a}\n"
)

// tree is files by path. Empty content stands for no file.
type tree map[string]string

// repo is a repository as "flux bootstrap" leaves it, and then its owner.
type repo struct {
	*testing.T
	top, cluster string
}

func newRepo(t *testing.T, owners tree) repo {
	t.Helper()
	if testing.Short() {
		t.Skip("each build of a repository starts a process")
	}
	r := repo{t, t.TempDir(), clusterDir}
	all := tree{components: stock(t), gotkSync: read(t, "testdata/gotk-sync.yaml"), fluxKustomization: plain, clusterDir + "/teams.yaml": team + release("team-a")}
	maps.Copy(all, owners)
	r.write(all)
	return r
}

func stock(t *testing.T) string { return read(t, "../../../../testdata/bundles/stock.yaml") }

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func (r repo) write(files tree) {
	for name, content := range files {
		if content != "" {
			require.NoError(r, os.MkdirAll(filepath.Dir(filepath.Join(r.top, name)), 0o750))
			require.NoError(r, os.WriteFile(filepath.Join(r.top, name), []byte(content), 0o600))
		}
	}
}

func (r repo) replace(name, old, with string) {
	r.Helper()
	text := read(r.T, r.top, name)
	require.Contains(r, text, old)
	r.write(tree{name: strings.ReplaceAll(text, old, with)})
}

func (r repo) tree() tree {
	files := tree{}
	require.NoError(r, fs.WalkDir(os.DirFS(r.top), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = read(r.T, r.top, name)
		}
		return err
	}))
	return files
}

type option func(*Request)

func (r repo) withPolicy(name string, spec ...string) option {
	file := filepath.Join(r.TempDir(), "policy.yaml")
	require.NoError(r, os.WriteFile(file, []byte(policyText(name, spec...)), 0o600))
	return func(request *Request) { request.PolicyFile = file }
}

func policyText(name string, spec ...string) string {
	lines := append([]string{"shards: {count: 1}"}, spec...)
	return "apiVersion: shardgen.dev/v1\nkind: ShardPolicy\nmetadata: {name: " + name + "}\nspec:\n  " + strings.Join(lines, "\n  ") + "\n"
}

func (r repo) plan(options ...option) (*Result, error) {
	request := Request{ClusterDir: filepath.Join(r.top, r.cluster), Image: overlay.Image{Repository: "registry.example/shardgen", Tag: "v2"}}
	for _, o := range options {
		o(&request)
	}
	return Plan(r.Context(), request)
}

func (r repo) bootstrap(options ...option) *Result {
	r.Helper()
	result, err := r.plan(options...)
	require.NoError(r, err)
	require.NoError(r, result.Changes.Write())
	return result
}

// apply makes kustomize-controller's own two calls, on a copy as it does.
func (r repo) apply(k *kustomizev1.Kustomization) resmap.ResMap {
	r.Helper()
	work := r.TempDir()
	require.NoError(r, os.CopyFS(work, os.DirFS(r.top)))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(k)
	require.NoError(r, err)
	_, err = kustomize.NewGenerator(work, unstructured.Unstructured{Object: fields}).WriteFile(filepath.Join(work, k.Spec.Path))
	require.NoError(r, err)
	built, err := kustomize.SecureBuild(work, filepath.Join(work, k.Spec.Path), false)
	require.NoError(r, err)
	return built
}

// applied is what Flux makes of a commit.
type applied struct {
	*testing.T
	cluster, overlay resmap.ResMap
	delivery         *kustomizev1.Kustomization
}

func (r repo) commit() applied {
	r.Helper()
	a := applied{T: r.T, cluster: r.apply(&kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: r.cluster}})}
	a.delivery = decode[kustomizev1.Kustomization](r.T, a.cluster, "Kustomization", "shardgen")
	a.overlay = r.apply(a.delivery)
	return a
}

func decode[T any](t *testing.T, built resmap.ResMap, kind, name string) *T {
	t.Helper()
	for _, object := range built.Resources() {
		if object.GetKind() == kind && object.GetName() == name {
			into := new(T)
			require.NoError(t, yaml.UnmarshalStrict([]byte(object.MustYaml()), into))
			return into
		}
	}
	require.FailNow(t, "not built", "%s/%s", kind, name)
	return nil
}

func (a applied) job() corev1.PodSpec {
	return decode[batchv1.Job](a.T, a.overlay, "Job", "shardgen-upgrade").Spec.Template.Spec
}

func (a applied) settings() map[string]string {
	return decode[corev1.ConfigMap](a.T, a.overlay, "ConfigMap", a.job().Containers[0].EnvFrom[0].ConfigMapRef.Name).Data
}

func (a applied) rights() []string {
	var roles []string
	for _, object := range a.overlay.Resources() {
		if rules, _ := object.GetSlice("rules"); object.GetKind() == "ClusterRole" && len(rules) > 0 {
			roles = append(roles, object.GetName())
		}
	}
	return roles
}

func (a applied) bundle() *bundle.Bundle {
	manifests, err := a.cluster.AsYaml()
	require.NoError(a, err)
	b, err := bundle.Read("cluster", bytes.NewReader(manifests))
	require.NoError(a, err)
	return b
}

func (a applied) parent(controller string) corev1.Container {
	parent, err := a.bundle().Parent(controller, "")
	require.NoError(a, err)
	return parent.Spec.Template.Spec.Containers[0]
}

func (a applied) policy() *policy.Policy {
	mounted := decode[corev1.ConfigMap](a.T, a.overlay, "ConfigMap", a.job().Volumes[0].ConfigMap.Name)
	p, err := policy.Read("mounted", strings.NewReader(mounted.Data["policy.yaml"]))
	require.NoError(a, err)
	return p
}

// shards returns the containers that the Job would run, by the name of their Deployment.
func (a applied) shards() map[string]corev1.Container {
	fleet, err := shard.Build(a.bundle(), a.policy(), a.policy().Keys())
	require.NoError(a, err)
	shards := map[string]corev1.Container{}
	for _, s := range fleet.Shards {
		shards[s.Deployment.Name] = s.Deployment.Spec.Template.Spec.Containers[0]
	}
	return shards
}
