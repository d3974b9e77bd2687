package reconcile_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

const (
	namespace = "flux-system"
	keyLabel  = "sharding.fluxcd.io/key"

	shard0, shard1, shard2 = "helm-controller-shard0", "helm-controller-shard1", "helm-controller-shard2"
	one, two, three        = "shards: {count: 1}", "shards: {count: 2}", "shards: {count: 3}"
	// With oneWorker, a single release in flight excuses a missed ping.
	oneWorker = "concurrent: 1"
)

// world is a cluster that runs the test bundle's parent, and nothing else yet.
type world struct {
	*testing.T
	box     *sandbox.Sandbox
	node    *sandbox.Node
	bundle  *bundle.Bundle
	options run.Options
	timeout time.Duration
	// intercept, if set, stands between shardgen and the API server.
	intercept func(request *http.Request, send http.RoundTripper) (*http.Response, error)
	// workers are nil unless a test needs its objects reconciled.
	workers     *sandbox.Workers
	stopWorkers func()
	// prompt: a write to a canary, or to a tenant's release, returns only once the node has dealt with it.
	prompt bool

	mutex  sync.Mutex
	writes []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := emptyWorld(t, boxOf(t))
	w.install(fixture.Text(t, "testdata/bundles/aio.yaml"))
	w.bundle = fixture.Bundle(t)
	return w
}

func emptyWorld(t *testing.T, box *sandbox.Sandbox) *world {
	t.Helper()
	require.NoError(t, box.Clear(t.Context()))
	node, stop, err := box.StartNode(t.Context())
	require.NoError(t, err)
	t.Cleanup(stop)
	options := run.DefaultOptions()
	options.Settle = 0
	options.PingTimeout = 2 * time.Second
	options.ParentWait = 0
	return &world{T: t, box: box, node: node, options: options, timeout: time.Minute}
}

func (w *world) install(manifests string) {
	w.Helper()
	require.NoError(w, w.box.Install(w.Context(), []byte(manifests)))
	w.await()
}

// await lets the node catch up with every Deployment.
func (w *world) await() {
	w.Helper()
	require.Eventually(w, func() bool {
		var list appsv1.DeploymentList
		return w.box.Client.List(w.Context(), &list) == nil &&
			!slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool { return d.Status.ObservedGeneration < d.Generation })
	}, 20*time.Second, 5*time.Millisecond)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

func (w *world) connect(ctx context.Context) (*reconcile.Cluster, error) {
	config, intercept := rest.CopyConfig(w.box.Config), w.intercept
	config.Wrap(func(send http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if isWrite(r) {
				w.mutex.Lock()
				w.writes = append(w.writes, r.Method+" "+r.URL.Path)
				w.mutex.Unlock()
			}
			if w.prompt && isWrite(r) && strings.HasSuffix(r.URL.Path, "-canary") {
				defer w.node.Answer(r.Context(), namespace, path.Base(r.URL.Path))
			}
			if _, rest, found := strings.Cut(r.URL.Path, "/namespaces/tenant-"); found && w.prompt && isWrite(r) {
				tenant, _, _ := strings.Cut(rest, "/")
				defer w.node.FinishPilot(r.Context(), "tenant-"+tenant, path.Base(r.URL.Path))
			}
			if intercept != nil {
				return intercept(r, send)
			}
			return send.RoundTrip(r)
		})
	})
	return reconcile.Connect(ctx, config, nil)
}

// expectSilence keeps the wait for a silent shard short. One that works still answers in time, however slow the machine.
func (w *world) expectSilence() { w.prompt, w.options.PingTimeout = true, shortPing }

// before has something happen ahead of the first request that matches.
func (w *world) before(match func(*http.Request) bool, happen func()) {
	once := sync.OnceFunc(happen)
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if match(r) {
			once()
		}
		return send.RoundTrip(r)
	}
}

func writeTo(name string) func(*http.Request) bool {
	return func(r *http.Request) bool { return isWrite(r) && path.Base(r.URL.Path) == name }
}

func (w *world) starts(names ...string) (starts []int) {
	for _, name := range names {
		starts = append(starts, w.node.Starts(name))
	}
	return starts
}

func warnings(result *run.Result) string { return strings.Join(result.Warnings, "\n") }

// written returns the writes since it was last called, but for those to the Lease.
func (w *world) written() []string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	writes := slices.DeleteFunc(w.writes, func(write string) bool { return strings.Contains(write, "/leases") })
	w.writes = nil
	return writes
}

func (w *world) run(ctx context.Context, options run.Options, spec ...string) (*run.Result, error) {
	return w.applyPolicy(ctx, fixture.Policy(w, spec...), options)
}

func (w *world) applyPolicy(ctx context.Context, p *policy.Policy, options run.Options) (*run.Result, error) {
	fleet, err := shard.Build(w.bundle, p, p.Keys())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	c, err := w.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Apply(ctx, w.bundle, reconcile.Revision{Policy: p, Fleet: fleet}, options)
}

func (w *world) try(spec ...string) (*run.Result, error) {
	defer w.await()
	return w.run(w.Context(), w.options, spec...)
}

func (w *world) apply(spec ...string) *run.Result {
	w.Helper()
	result, err := w.try(spec...)
	require.NoError(w, err)
	return result
}

// failing applies a policy that must fail with an error that has the given text.
func (w *world) failing(text string, spec ...string) *run.Result {
	w.Helper()
	result, err := w.try(spec...)
	require.ErrorContains(w, err, text)
	return result
}

// killAtWriteTo kills a run once it has first written to a shard.
func (w *world) killAtWriteTo(shard string, spec ...string) {
	w.Helper()
	ctx, kill := context.WithCancel(w.Context())
	defer kill()
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, shard) {
			defer kill()
		}
		return send.RoundTrip(r)
	}
	_, err := w.run(ctx, w.options, spec...)
	require.ErrorIs(w, err, context.Canceled)
	w.intercept = nil
	w.await()
}

func (w *world) diff(spec ...string) *run.Result {
	w.Helper()
	options := w.options
	options.DryRun = true
	result, err := w.run(w.Context(), options, spec...)
	require.NoError(w, err)
	return result
}

func (w *world) cluster() *reconcile.Cluster {
	w.Helper()
	c, err := w.connect(w.Context())
	require.NoError(w, err)
	return c
}

func (w *world) uninstall() (*run.Result, error) {
	return w.cluster().Uninstall(w.Context(), namespace, "", w.options)
}

func (w *world) status(ping time.Duration) *reconcile.Status {
	w.Helper()
	status, err := w.cluster().Status(w.Context(), reconcile.Check{Namespace: namespace, PingTimeout: ping})
	require.NoError(w, err)
	return status
}

func change(t *testing.T, result *run.Result, name string) run.Change {
	t.Helper()
	i := slices.IndexFunc(result.Changes, func(c run.Change) bool { return c.Name == name })
	require.GreaterOrEqual(t, i, 0, "%s is not in %+v", name, result.Changes)
	return result.Changes[i]
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

// exists reads an object of Flux's namespace.
func (w *world) exists(name string, into client.Object) bool {
	w.Helper()
	err := w.box.Client.Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, into)
	require.NoError(w, client.IgnoreNotFound(err))
	return err == nil
}

// shard returns a live Deployment, or nil.
func (w *world) shard(name string) *appsv1.Deployment {
	w.Helper()
	if d := new(appsv1.Deployment); w.exists(name, d) {
		return d
	}
	return nil
}

func (w *world) container(name string) corev1.Container {
	w.Helper()
	d := w.shard(name)
	require.NotNil(w, d, name)
	return d.Spec.Template.Spec.Containers[0]
}

func (w *world) env(name string) map[string]string {
	w.Helper()
	values := map[string]string{}
	for _, v := range w.container(name).Env {
		values[v.Name] = v.Value
	}
	return values
}

func (w *world) create(o client.Object, options ...client.CreateOption) {
	w.Helper()
	require.NoError(w, w.box.Client.Create(w.Context(), o, options...))
}

func (w *world) delete(o client.Object) {
	w.Helper()
	require.NoError(w, w.box.Client.Delete(w.Context(), o))
}

// edit patches a Deployment as someone else.
func (w *world) edit(name, manager, patch string) {
	w.Helper()
	d := &appsv1.Deployment{ObjectMeta: named(name)}
	require.NoError(w, w.box.Client.Patch(w.Context(), d, client.RawPatch(types.StrategicMergePatchType, []byte(patch)), client.FieldOwner(manager)))
	w.await()
}

func inContainer(fields string) string {
	return `{"spec":{"template":{"spec":{"containers":[{"name":"helm-controller",` + fields + `}]}}}}`
}

func (w *world) setEnv(name, variable, value string) {
	w.Helper()
	w.edit(name, "kubectl-set", inContainer(fmt.Sprintf(`"env":[{"name":%q,"value":%q}]`, variable, value)))
}

// selectInParent gives the parent a watch selector, in the bundle and in the cluster.
func (w *world) selectInParent(selector string) {
	w.Helper()
	flag := "--watch-label-selector=" + selector
	w.bundle = fixture.Bundle(w, func(_ *appsv1.Deployment, _ *corev1.PodSpec, c *corev1.Container) { c.Args = append(c.Args, flag) })
	w.edit("flux", "installer", inContainer(`"args":["`+flag+`"]`))
}

func (w *world) fail(name string, fault sandbox.Fault) {
	w.node.Break(w.Context(), namespace, name, fault)
}

const stateName = "shardgen-default-state"

func (w *world) state() *state.State {
	w.Helper()
	var stored corev1.ConfigMap
	if !w.exists(stateName, &stored) {
		return state.Empty()
	}
	s, err := state.Decode(&stored)
	require.NoError(w, err)
	return s
}

func (w *world) store(st *state.State) {
	w.Helper()
	var stored corev1.ConfigMap
	require.True(w, w.exists(stateName, &stored))
	require.NoError(w, st.Encode(&stored))
	require.NoError(w, w.box.Client.Update(w.Context(), &stored))
}

func (w *world) inventory() (ids []string) {
	w.Helper()
	for id := range w.state().Inventory {
		ids = append(ids, id.GroupKind.Kind+"/"+id.Name)
	}
	return ids
}

// foreign creates a helm-controller that shardgen did not make.
func (w *world) foreign(name, selector string) *appsv1.Deployment {
	w.Helper()
	labels := map[string]string{"app": name}
	d := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "manager", Image: "registry.example/fluxcd/helm-controller:v1.4.0", Args: []string{"--watch-label-selector=" + selector}},
		}}},
	}}
	w.create(d)
	w.await()
	return d
}

func fluxObject(kind, at string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(sandbox.Kind(kind))
	ns, name, _ := strings.Cut(at, "/")
	o.SetNamespace(ns)
	o.SetName(name)
	return o
}
