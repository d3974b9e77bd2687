//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

var (
	kustomizations   = resource("kustomize", "v1", "kustomizations")
	gitRepositories  = resource("source", "v1", "gitrepositories")
	helmRepositories = resource("source", "v1", "helmrepositories")
	helmCharts       = resource("source", "v1", "helmcharts")
	helmReleases     = resource("helm", "v2", "helmreleases")
	consumerKinds    = []schema.GroupVersionResource{kustomizations, helmReleases}
	teamKinds        = []schema.GroupVersionResource{kustomizations, gitRepositories, helmRepositories, helmCharts, helmReleases}
)

func resource(group, version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group + ".toolkit.fluxcd.io", Version: version, Resource: plural}
}

// object is what the scenarios read of any Flux object.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		DependsOn []fluxmeta.NamespacedObjectReference `json:"dependsOn"`
	} `json:"spec"`
	Status struct {
		Conditions             []metav1.Condition `json:"conditions"`
		LastAppliedRevision    string             `json:"lastAppliedRevision"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		Artifact               fluxmeta.Artifact  `json:"artifact"`
	} `json:"status"`
}

func (o object) String() string { return o.Kind + "/" + o.Namespace + "/" + o.Name }
func (o object) key() string    { return o.Labels[keyLabel] }

func (o object) ready() metav1.Condition {
	if ready := meta.FindStatusCondition(o.Status.Conditions, fluxmeta.ReadyCondition); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func (o object) isReady() bool {
	return o.ready().Status == metav1.ConditionTrue && o.ready().ObservedGeneration == o.Generation
}

func (c cluster) dynamic() dynamic.Interface { return dynamic.NewForConfigOrDie(c.config) }

func decode[T any](c cluster, raw *unstructured.Unstructured) (o T) {
	assert.NoError(c, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &o))
	return o
}

// objects returns those in the namespaces whose names have a prefix.
func (c cluster) objects(prefix string, kinds ...schema.GroupVersionResource) (all []object) {
	c.Helper()
	for _, kind := range kinds {
		list, err := c.dynamic().Resource(kind).List(c.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, raw := range list.Items {
			if strings.HasPrefix(raw.GetNamespace(), prefix) {
				all = append(all, decode[object](c, &raw))
			}
		}
	}
	return all
}

// object returns one, or a blank.
func (c cluster) object(kind schema.GroupVersionResource, namespace, name string) object {
	c.Helper()
	raw, err := c.dynamic().Resource(kind).Namespace(namespace).Get(c.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return object{}
	}
	require.NoError(c, err)
	return decode[object](c, raw)
}

// awaitAll waits until there are so many objects, and all pass a test.
func (c cluster) awaitAll(what string, count int, list func() []object, passes func(object) bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Second) {
		all := list()
		var failing []string
		for _, o := range all {
			if !passes(o) {
				failing = append(failing, fmt.Sprintf("%s on %q: %s", o, o.key(), o.ready().Message))
			}
		}
		if len(all) == count && len(failing) == 0 {
			return
		}
		require.True(c, time.Now().Before(deadline), "timed out waiting for %s: found %d of %d, and these fall short:\n%s",
			what, len(all), count, strings.Join(failing, "\n"))
	}
}

// watch passes on every version of every object of a kind, one at a time, until stop is called.
func watch[T any](c cluster, kind schema.GroupVersionResource, see func(T)) (stop func()) {
	factory := dynamicinformer.NewDynamicSharedInformerFactory(c.dynamic(), 0)
	pass := func(raw any) { see(decode[T](c, raw.(*unstructured.Unstructured))) }
	handler, err := factory.ForResource(kind).Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    pass,
		UpdateFunc: func(_, raw any) { pass(raw) },
	})
	require.NoError(c, err)
	ctx, cancel := context.WithCancel(c.Context())
	factory.Start(ctx.Done())
	require.True(c, cache.WaitForCacheSync(ctx.Done(), handler.HasSynced))
	stop = func() { cancel(); factory.Shutdown() }
	c.Cleanup(stop)
	return stop
}

// watchFailures returns the function that tells which of the teams' objects have been Ready=False since its last call.
func (c cluster) watchFailures() (failed func() []object) {
	var mutex sync.Mutex
	var seen []object
	for _, kind := range teamKinds {
		watch(c, kind, func(o object) {
			mutex.Lock()
			defer mutex.Unlock()
			known := slices.ContainsFunc(seen, func(other object) bool {
				return other.UID == o.UID && other.ready().Reason == o.ready().Reason
			})
			if !known && strings.HasPrefix(o.Namespace, teamPrefix) && o.ready().Status == metav1.ConditionFalse {
				seen = append(seen, o)
			}
		})
	}
	return func() (failed []object) {
		mutex.Lock()
		defer mutex.Unlock()
		failed, seen = seen, nil
		return failed
	}
}
