package advice

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func releaseRef(name string) flux.Ref {
	return flux.Ref{Kind: "HelmRelease", Namespace: "n", Name: name}
}

func waiter(name string, dependencies ...string) *flux.Object {
	o := &flux.Object{Ref: releaseRef(name), Controller: flux.HelmController, Waiting: "DependencyNotReady"}
	for _, dependency := range dependencies {
		o.DependsOn = append(o.DependsOn, releaseRef(dependency))
	}
	return o
}

func TestOnlyChainsThatTimeWillFreeAreNamed(t *testing.T) {
	ready := &flux.Object{Ref: releaseRef("ready"), Ready: true}
	working := &flux.Object{Ref: releaseRef("working"), InFlight: true}
	failing := &flux.Object{Ref: releaseRef("failing"), Waiting: "InstallFailed"}
	suspended := &flux.Object{Ref: releaseRef("suspended"), Ready: true, Suspended: true}
	for name, c := range map[string]struct {
		objects []*flux.Object
		waiting int
		want    []string
	}{
		"a chain is named once":     {[]*flux.Object{waiter("a", "ready"), waiter("b", "a"), waiter("c", "ready", "b")}, 3, []string{"ready a b c"}},
		"a fork, the longest first": {[]*flux.Object{waiter("a", "working"), waiter("b", "working"), waiter("c", "b")}, 3, []string{"working b c", "working a"}},
		"behind a failure":          {[]*flux.Object{waiter("a", "ready", "failing"), waiter("b", "a")}, 0, nil},
		"behind a suspension":       {[]*flux.Object{waiter("a", "suspended")}, 0, nil},
		"behind nothing":            {[]*flux.Object{waiter("a", "missing"), waiter("b")}, 0, nil},
		"a cycle":                   {[]*flux.Object{waiter("a", "b"), waiter("b", "a")}, 0, nil},
	} {
		w := sharded(t)
		for range 2 {
			w.Sample(append(c.objects, ready, working, failing, suspended))
		}
		assert.Nil(t, dependencies(w.Fleet.Instances(flux.KustomizeController)[0], w.chains), name)
		found := dependencies(w.Fleet.Instances(flux.HelmController)[0], w.chains)
		if c.want == nil {
			assert.Nil(t, found, name)
			continue
		}
		var got []string
		for _, chain := range found.Chains {
			got = append(got, strings.ReplaceAll(strings.Join(chain, " "), "HelmRelease/n/", ""))
		}
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.waiting, found.Waiting, name)
	}
}

func TestAMomentOfManyBuildsIsNotTheirUsualNumber(t *testing.T) {
	w := sharded(t)
	kustomize := w.Fleet.Instances(flux.KustomizeController)[0]
	build := &flux.Object{Controller: flux.KustomizeController, InFlight: true, Building: true}
	w.Sample([]*flux.Object{build, build, build, build})
	w.Sample(nil)
	w.Sample([]*flux.Object{build})
	assert.Equal(t, 1, w.usuallyBuilding(kustomize))
	assert.Zero(t, w.usuallyBuilding(w.Fleet.Instances(flux.HelmController)[0]))
}
