package reconcile_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/run"
)

const (
	stockControllers = "controllers: [{name: source-controller}, {name: kustomize-controller}, {name: helm-controller}]"
	aioControllers   = "controllers: [{name: source-controller}, {name: helm-controller}]"
	git              = "kustomize-controller"
)

// admitting places every object in the namespaces tenant-*, and everything does so without admission, which leaves sources to the parent.
func admitting(more ...string) string {
	return "placement: {" + strings.Join(append([]string{`namespaces: ["tenant-*"]`, "objects: all"}, more...), ", ") + "}"
}

func everything(more ...string) string { return admitting(append(more, "admission: false")...) }

// stockWorld runs a Deployment to each controller, and they reconcile their objects.
func stockWorld(t *testing.T) *world {
	t.Helper()
	return stockWorldIn(t, boxOf(t))
}

func stockWorldIn(t *testing.T, box *sandbox.Sandbox) *world {
	t.Helper()
	w := emptyWorld(t, box)
	all := "controllers: [{name: " + strings.Join(flux.Names(), "}, {name: ") + "}]"
	patched := fixture.WithParentPatches(t, fixture.Path("testdata/bundles/stock.yaml"), fixture.Policy(t, one, all))
	w.install(string(fixture.Kustomize(t, patched)))
	var err error
	w.bundle, err = bundle.Load(patched)
	require.NoError(t, err)
	w.startWorkers(eagerly)
	return w
}

func aioWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.startWorkers(eagerly)
	return w
}

const eagerly = 10 * time.Millisecond

// startWorkers replaces any that run.
func (w *world) startWorkers(interval time.Duration) {
	w.Helper()
	if w.workers != nil {
		w.stopWorkers()
	}
	var err error
	w.workers, w.stopWorkers, err = w.node.StartWorkers(w.Context(), interval)
	require.NoError(w, err)
	w.Cleanup(w.stopWorkers)
	w.options.PingTimeout = 20 * time.Second
}

// declare applies an object, named as Kind/namespace/name, as Git would. A key of "" means none.
func (w *world) declare(subject, key, spec string) *unstructured.Unstructured {
	w.Helper()
	kind, at, _ := strings.Cut(subject, "/")
	o := fluxObject(kind, at)
	w.labelNamespace(o.GetNamespace(), nil)
	require.NoError(w, yaml.Unmarshal([]byte("spec: {interval: 10m, "+spec+"}"), &o.Object))
	if key != "" {
		o.SetLabels(map[string]string{keyLabel: key})
	}
	require.NoError(w, w.box.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(o), client.FieldOwner(git), client.ForceOwnership))
	return o
}

// labelNamespace creates it if need be. Namespaces outlive a test, and so their labels are taken off.
func (w *world) labelNamespace(name string, labels map[string]string) {
	w.Helper()
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	require.NoError(w, client.IgnoreAlreadyExists(w.box.Client.Create(w.Context(), home)))
	for label, value := range labels {
		w.patch(home, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, value))
		w.Cleanup(func() {
			assert.NoError(w, w.box.Client.Patch(context.Background(), home, sandbox.Merge(fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, label))))
		})
	}
}

const (
	fromCharts = "sourceRef: {kind: HelmRepository, name: charts}"
	fromRepo   = "sourceRef: {kind: GitRepository, name: repo}"
)

// helmTeams gives each namespace a repository, a release, and the chart that helm-controller makes of them.
func (w *world) helmTeams(namespaces ...string) {
	w.Helper()
	for _, ns := range namespaces {
		w.declare("HelmRepository/"+ns+"/charts", "", "")
		w.declare("HelmRelease/"+ns+"/web", "", "chart: {spec: {"+fromCharts+"}}")
		w.declare("HelmChart/"+ns+"/"+ns+"-web", "", fromCharts)
	}
}

// teams gives each namespace unlabelled objects of five kinds.
func (w *world) teams(namespaces ...string) {
	w.Helper()
	w.helmTeams(namespaces...)
	for _, ns := range namespaces {
		w.declare("GitRepository/"+ns+"/repo", "", "")
		w.declare("Kustomization/"+ns+"/apps", "", fromRepo)
	}
}

func tenantNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("tenant-", i))
	}
	return names
}

func (w *world) objects() map[string]sandbox.Object {
	w.Helper()
	objects, err := w.box.Objects(w.Context())
	require.NoError(w, err)
	return objects
}

// reconciled waits until every object that is not suspended has been taken by a controller of its key.
func (w *world) reconciled() {
	w.Helper()
	require.EventuallyWithT(w, func(t *assert.CollectT) {
		for _, o := range w.objects() {
			assert.True(t, o.Spec.Suspend || o.TakenOver(keyLabel), "%s is with %q", o, o.Status.Deployment)
		}
	}, 20*time.Second, 20*time.Millisecond)
}

// placed returns each object's key, by Kind/namespace/name.
func (w *world) placed() map[string]string {
	w.Helper()
	keys := map[string]string{}
	for subject, o := range w.objects() {
		keys[subject] = o.Labels[keyLabel]
	}
	return keys
}

// homes returns the key of each namespace, whose objects must all share it.
func (w *world) homes() map[string]string {
	w.Helper()
	homes := map[string]string{}
	for _, o := range w.objects() {
		if key, known := homes[o.Namespace]; known {
			assert.Equal(w, key, o.Labels[keyLabel], "%s is apart from its tenant", o)
		}
		homes[o.Namespace] = o.Labels[keyLabel]
	}
	return homes
}

// spread counts the namespaces on each key.
func (w *world) spread() map[string]int {
	w.Helper()
	counts := map[string]int{}
	for _, key := range w.homes() {
		counts[key]++
	}
	return counts
}

// left returns the reasons why objects did not move, by Kind/namespace/name.
func left(result *run.Result) map[string]string {
	reasons := map[string]string{}
	for _, move := range result.Left {
		reasons[move.Kind+"/"+move.Namespace+"/"+move.Name] = move.Reason
	}
	return reasons
}

// moveOf matches the moves of a resource.
func moveOf(resource string) func(*http.Request) bool {
	return func(r *http.Request) bool { return isMove(r) && strings.Contains(r.URL.Path, "/"+resource+"/") }
}

// moves returns the writes to tenants' objects, moves and requests to fetch alike,
// since the last look at any writes.
func (w *world) moves() []string {
	return slices.DeleteFunc(w.written(), func(write string) bool { return !strings.Contains(write, "/namespaces/tenant-") })
}

func (w *world) handBack() (*run.Result, error) {
	options := w.options
	options.HandBack = true
	return w.cluster().Uninstall(w.Context(), namespace, "", options)
}
