package reconcile_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

func TestWhatLeavesThePolicyIsHandedBack(t *testing.T) {
	parallel(t)
	onParent := map[string]string{"HelmRelease/tenant-a/web": "", "HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": ""}
	for edit, c := range map[string]struct {
		spec []string
		want map[string]string
	}{
		"placement is removed":    {[]string{one, stockControllers}, onParent},
		"namespaces are narrowed": {[]string{one, stockControllers, "placement: {objects: all, namespaces: [tenant-b]}"}, onParent},
		"source-controller is taken out": {[]string{one, consumers, admitting()}, map[string]string{
			"HelmRelease/tenant-a/web": "shard0", "HelmRepository/tenant-a/charts": "", "HelmChart/tenant-a/tenant-a-web": "",
		}},
	} {
		t.Run(edit, func(t *testing.T) {
			w := stockWorld(t)
			w.helmTeams("tenant-a")
			w.apply(one, stockControllers, admitting())
			require.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
			w.declare("HelmRelease/by-hand/web", "shard0", "")
			w.reconciled()

			w.applyAndAdmit(c.spec...)
			assert.Subset(t, w.placed(), c.want)
			assert.Equal(t, "shard0", w.placed()["HelmRelease/by-hand/web"], "shardgen did not give it that key")
			assert.Empty(t, w.born("HelmChart/tenant-a/new", "", fromCharts))
			w.reconciled()
			assert.Empty(t, w.status(0).Problems)
		})
	}
}

func TestRemovingAKeyedPlacementMovesNothing(t *testing.T) {
	parallel(t)
	w := newWorld(t)
	w.release("tenant-a/web", intake)
	w.apply(one, placing())
	assert.Empty(t, w.apply(one).Moves)
	assert.Equal(t, "shard0", w.keys()["tenant-a/web"])
}

func TestASourceMovesOnlyAfterAFreshFetch(t *testing.T) {
	parallel(t)
	const gone, sound = "GitRepository/tenant-a/gone", "GitRepository/tenant-a/sound"
	w := stockWorld(t)
	w.declare(gone, "", "")
	w.declare(sound, "", "")
	w.reconciled()
	// Its upstream goes, and no interval has passed to show it.
	w.workers.React(func(o sandbox.Object) sandbox.Reaction {
		if o.Name == "gone" {
			return sandbox.Fail
		}
		return sandbox.Succeed
	})

	for _, state := range []string{"unnoticed", "noticed"} {
		result := w.apply(one, stockControllers, admitting())
		assert.Equal(t, map[string]string{gone: "", sound: "shard0"}, w.placed(), state)
		assert.Contains(t, left(result)[gone], "a move would cost the artifact", state)
	}
}

func TestAnImagePolicyMovesOnlyOnceItsRepositoryHasBeenScannedThere(t *testing.T) {
	parallel(t)
	const repository, newest = "ImageRepository/tenant-a/image", "ImagePolicy/tenant-a/newest"
	w := stockWorld(t)
	w.declare(repository, "", "")
	w.declare(newest, "", "imageRepositoryRef: {name: image}")
	w.reconciled()
	w.startWorkers(300 * time.Millisecond)
	var requests []string
	w.intercept = func(r *http.Request, send http.RoundTripper) (*http.Response, error) {
		if o := w.objects()[repository]; moveOf("imagepolicies")(r) && o.Labels[keyLabel] != "" {
			assert.True(t, o.TakenOver(keyLabel))
			requests = append(requests, o.Status.Handled)
		}
		return send.RoundTrip(r)
	}

	w.apply(one, imageControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
	require.Len(t, requests, 1)
	assert.Regexp(t, "^(moved|pilot) ", requests[0], "a controller that had it before scans only on request")
}

func TestWhatKeepsTagsOrArtifactsStaysWhileItIsSuspended(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	subjects := []string{"ImageRepository/tenant-a/image", "ArtifactGenerator/tenant-a/merged"}
	w.declare(subjects[0], "", "suspend: true")
	w.patch(w.declare(subjects[1], "", ""), `{"metadata":{"annotations":{"source.extensions.fluxcd.io/reconcile":"disabled"}}}`)

	result := w.apply(one, "controllers: [{name: image-reflector-controller}, {name: source-watcher}]", admitting())
	for _, subject := range subjects {
		assert.Contains(t, left(result)[subject], "it is suspended")
	}
	assert.Equal(t, map[string]string{"tenant-a": ""}, w.homes())
}

func TestAShardStaysWhileAnArtifactNamesIt(t *testing.T) {
	parallel(t)
	const generators, second = "controllers: [{name: source-watcher}]", "source-watcher-shard1"
	w := stockWorld(t)
	w.apply(two, generators)
	artifact := w.declare("ExternalArtifact/tenant-a/merged", "", "")
	defer w.delete(artifact)
	publish := func(host string) {
		status := `{"status":{"artifact":{"url":"http://` + host + `.flux-system.svc.cluster.local./merged.tgz"}}}`
		require.NoError(t, w.box.Client.Status().Patch(t.Context(), artifact, sandbox.Merge(status)))
	}

	publish(second)
	w.apply(one, generators)
	assert.NotNil(t, w.shard(second))
	publish("source-watcher-shard0")
	w.apply(one, generators)
	assert.Nil(t, w.shard(second))
}

func TestAChartFromGitSharesAKeyWithTheRepositoriesOfItsDependencies(t *testing.T) {
	parallel(t)
	w := stockWorld(t)
	w.declare("GitRepository/tenant-a/repo", "", "")
	w.declare("HelmChart/tenant-a/web", "", fromRepo)
	private := w.declare("HelmRepository/tenant-a/private", "", "suspend: true")
	w.reconciled()

	w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": ""}, w.homes())
	w.patch(private, `{"spec":{"suspend":false}}`)
	w.reconciled()
	w.apply(one, stockControllers, admitting())
	assert.Equal(t, map[string]string{"tenant-a": "shard0"}, w.homes())
}
