package flux_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func watch(t *testing.T, namespace, selector string, more ...string) flux.Watch {
	t.Helper()
	w, err := flux.WatchOf(&corev1.Container{Args: append(more, flux.SelectorFlag+"="+selector)}, namespace)
	require.NoError(t, err)
	return w
}

func TestWatchesOverlapIfSomeObjectMatchesBoth(t *testing.T) {
	for _, c := range []struct {
		a, b    string
		overlap bool
	}{
		{"", "key=a", true},
		{"!key", "key=a", false},
		{"key=a", "key=b", false},
		{"key in (a,b)", "key in (b,c)", true},
		{"key notin (a)", "key=a", false},
		{"key notin (a)", "key=b", true},
		{"key", "key notin (any,any0)", true},
		{"!other", "key=a", true},
		{"key=a,tier=x", "key=a,tier=y", false},
		{"key>1", "key<3", true},
		{"key>1", "key<2", false},
	} {
		a := watch(t, "ns", c.a)
		b := watch(t, "ns", c.b)
		assert.Equal(t, c.overlap, a.Overlaps(b), c)
		assert.Equal(t, c.overlap, b.Overlaps(a), c)
	}
}

func TestAControllerCanBeConfinedToItsNamespace(t *testing.T) {
	for line, confined := range map[string]bool{
		"":                             false,
		"--watch-all-namespaces":       false,
		"--watch-all-namespaces=false": true,
		"--watch-all-namespaces=False": true,
		"--watch-all-namespaces=0":     true,
		"--watch-all-namespaces false": false,
		"--watch-all-namespaces=false --watch-all-namespaces": false,
	} {
		w := watch(t, "own", "", args(line)...)
		assert.True(t, w.Matches("own", nil), line)
		assert.Equal(t, confined, !w.Matches("other", nil), line)
		assert.Equal(t, confined, !w.Overlaps(watch(t, "other", "", "--watch-all-namespaces=false")), line)
	}
}

func TestABrokenSelectorIsAnErrorAndWatchesEverything(t *testing.T) {
	w, err := flux.WatchOf(&corev1.Container{Args: []string{flux.SelectorFlag, "key in ("}}, "ns")
	assert.ErrorContains(t, err, "key in ( is not a label selector")
	assert.True(t, w.Matches("any", map[string]string{"key": "a"}))
}

func TestASelectorMayComeFromAVariable(t *testing.T) {
	w, err := flux.WatchOf(&corev1.Container{Args: []string{flux.SelectorFlag + "=key=$(KEY)"}, Env: []corev1.EnvVar{{Name: "KEY", Value: "blue"}}}, "ns")
	require.NoError(t, err)
	assert.Equal(t, []string{"blue"}, w.Keys("key"))
}

func TestKeysAreTheValuesAskedForByName(t *testing.T) {
	assert.Equal(t, []string{"a", "b"}, watch(t, "ns", "key in (b,a),tier=x").Keys("key"))
	assert.Equal(t, []string{"a"}, watch(t, "ns", "key==a").Keys("key"))
	assert.Empty(t, watch(t, "ns", "key notin (a)").Keys("key"))
}

func TestOnlyTheKeysTermIsReplaced(t *testing.T) {
	w := watch(t, "ns", "key notin (a),key2=b,!tier")
	assert.Equal(t, "key2=b,!tier,!key", w.WithKeys("key"))
	assert.Equal(t, "key2=b,!tier,key=x", w.WithKeys("key", "x"))
	assert.Equal(t, "key2=b,!tier,key in (x,y)", w.WithKeys("key", "x", "y"))
}

func TestAnExampleHasOnlyTheLabelsThatItNeeds(t *testing.T) {
	example, found := flux.Example(watch(t, "ns", "!a,b notin (x),c=y").Selector)
	assert.True(t, found)
	assert.EqualValues(t, map[string]string{"c": "y"}, example)
}

func TestAParentIsOneThatTakesObjectsWithNoKey(t *testing.T) {
	for selector, want := range map[string]bool{
		"":                                 true,
		"!key":                             true,
		"key notin (a,b)":                  true,
		"example.com/shard-region=eu":      true,
		"example.com/shard-region=eu,!key": true,
		"key":                              false,
		"key=a":                            false,
		"team=a,key in (a,b)":              false,
	} {
		assert.Equal(t, want, watch(t, "ns", selector).IsParent("key"), selector)
	}
}
