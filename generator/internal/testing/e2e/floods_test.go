//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These measure what a flood costs its neighbours: on one plain controller, and then under every
// default that bootstrap writes, with no run but the CronJob's own. Both kinds of flood run at once.

// TestFloods gives the plain controller as many workers as both shards.
func TestFloods(t *testing.T) {
	plain, sharded := compareFloods(connectReal(t), 2*workers, 16)
	assert.LessOrEqual(t, sharded.releases.median(), plain.releases.median()/5)
	assert.LessOrEqual(t, sharded.releases.longest(), plain.releases.longest()/2)
	assert.LessOrEqual(t, sharded.kustomizations.median(), plain.kustomizations.median()/2)
	assert.LessOrEqual(t, sharded.kustomizations.longest(), plain.kustomizations.longest())
}

// TestBesideOneControllerThatIsFlooded gives it four times as many, and a flood that is larger still.
func TestBesideOneControllerThatIsFlooded(t *testing.T) {
	plain, sharded := compareFloods(connectReal(t), tunedWorkers, 48)
	assert.Less(t, sharded.releases.median(), plain.releases.median())
	assert.Less(t, sharded.kustomizations.median(), plain.kustomizations.median())
}

const floodNeighbours = 6

func compareFloods(c cluster, plainWorkers, size int) (plain, sharded costs) {
	f := c.bootstrapStock(tuned(plainWorkers))
	c.write(f.apps, "quick/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: quick, namespace: default}}")
	c.push(f.apps)
	c.addTeams(f, floodNeighbours)
	l := lab{c, f.charts}
	l.apply(fmt.Appendf(nil, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: apps, namespace: %s},
spec: {interval: 1h, ref: {branch: main}, url: %q}}`, namespace, f.apps.url))
	l.install(release{tenant: "noisy", name: "first", interval: "1h"})
	for n := range floodNeighbours {
		l.install(release{tenant: team(n + 1), name: "old", interval: "1h"})
		l.apply(kustomization(fmt.Sprint("old-", n), ""))
	}

	plain = l.flood("plain", size)
	c.Logf("one controller with %d workers: %s", plainWorkers, plain)

	c.shardInstead(f)
	sharded = l.flood("sharded", size)
	c.Logf("the default install: %s", sharded)
	return plain, sharded
}

// kustomization returns one in Flux's namespace that has no target, and so is a tenant by itself.
func kustomization(name, spec string) []byte {
	return fmt.Appendf(nil, `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: %s}
spec:
  interval: 1h
  path: ./quick
  prune: false
  sourceRef: {kind: GitRepository, name: apps}
  %s
`, name, namespace, spec)
}

// waits are the neighbours' for one kind, the shortest first.
type waits []time.Duration

func (w waits) median() time.Duration  { return w[len(w)/2] }
func (w waits) longest() time.Duration { return w[len(w)-1] }

type costs struct{ releases, kustomizations waits }

func (c costs) String() string {
	return fmt.Sprintf("releases waited a median of %s and at most %s, and Kustomizations %s and %s\n%v\n%v",
		c.releases.median(), c.releases.longest(), c.kustomizations.median(), c.kustomizations.longest(), c.releases, c.kustomizations)
}

// flood has one tenant start installs of two minutes, and adds as many Kustomizations whose health checks time out
// after as long. In three waves, each neighbour then makes a new object of each kind, and changes an old one.
func (l lab) flood(round string, size int) (cost costs) {
	var mutex sync.Mutex
	// asked holds when each change was made, by object and generation. starts counts the runs of the flood's objects.
	asked := map[string]map[int64]time.Time{}
	starts, running := map[string]int{}, map[string]bool{}
	for kind, waited := range map[schema.GroupVersionResource]*waits{helmReleases: &cost.releases, kustomizations: &cost.kustomizations} {
		defer watch(l.cluster, kind, func(o object) {
			mutex.Lock()
			defer mutex.Unlock()
			if strings.HasPrefix(o.Name, "flood-"+round) {
				runs := o.ready().Status == "Unknown" && (inFlight(o) || meta.IsStatusConditionPresentAndEqual(o.Status.Conditions, "Healthy", "Unknown"))
				if runs && !running[o.String()+o.key()] {
					starts[o.String()]++
				}
				running[o.String()+o.key()] = runs
			}
			for generation, at := range asked[o.String()] {
				if o.isReady() && o.Generation >= generation {
					*waited = append(*waited, since(at))
					delete(asked[o.String()], generation)
				}
			}
		})()
	}

	var floodManifests []byte
	for i := range size {
		const never = "timeout: 120s\n  healthChecks: [{apiVersion: apps/v1, kind: Deployment, name: never, namespace: default}]"
		floodManifests = append(floodManifests, kustomization(fmt.Sprint("flood-", round, i), never)...)
	}
	l.must(floodManifests, l.kubectlPath, "create", "-f", "-")
	l.create(release{tenant: "noisy", name: "flood-" + round, interval: "1h", values: "slow: {pre-install: 120s}"}.copies(size)...)

	const waves = 3
	for wave, began := 0, time.Now(); wave < waves; wave++ {
		time.Sleep(time.Until(began.Add(10*time.Second + time.Duration(wave)*40*time.Second)))
		ask := func(kind schema.GroupVersionResource, namespace, name string, change func()) {
			at := time.Now()
			o := l.object(kind, namespace, name)
			o.Kind, o.Namespace, o.Name = map[string]string{"helmreleases": "HelmRelease", "kustomizations": "Kustomization"}[kind.Resource], namespace, name
			mutex.Lock()
			if asked[o.String()] == nil {
				asked[o.String()] = map[int64]time.Time{}
			}
			asked[o.String()][o.Generation+1] = at
			mutex.Unlock()
			change()
		}
		for n := range floodNeighbours {
			old := release{tenant: team(n + 1), name: "old"}
			fresh := release{tenant: old.tenant, name: fmt.Sprint(round, wave), interval: "1h"}
			oldName, freshName := fmt.Sprint("old-", n), fmt.Sprint(round, wave, "-", n)
			ask(helmReleases, old.tenant, old.name, func() { l.patch(old, fmt.Sprintf(`{"spec": {"values": {"changed": %q}}}`, fresh.name)) })
			ask(helmReleases, fresh.tenant, fresh.name, func() { l.create(fresh) })
			ask(kustomizations, namespace, oldName, func() { l.apply(kustomization(oldName, "commonMetadata: {labels: {changed: "+fresh.name+"}}")) })
			ask(kustomizations, namespace, freshName, func() { l.apply(kustomization(freshName, "")) })
		}
	}
	l.awaitLong("the neighbours to be served", func() bool {
		mutex.Lock()
		defer mutex.Unlock()
		return len(cost.releases)+len(cost.kustomizations) == waves*floodNeighbours*4
	})
	if round == "plain" {
		l.endFlood(round)
	}

	mutex.Lock()
	defer mutex.Unlock()
	for name, n := range starts {
		assert.Equal(l, 1, n, "the runs of %s", name)
	}
	slices.Sort(cost.releases)
	slices.Sort(cost.kustomizations)
	return cost
}

// endFlood deletes its Kustomizations, and waits until they and its installs have let go of the workers.
func (l lab) endFlood(round string) {
	isFlood := func(o object) bool { return strings.HasPrefix(o.Name, "flood-"+round) }
	for _, o := range slices.DeleteFunc(l.objects(namespace, kustomizations), func(o object) bool { return !isFlood(o) }) {
		require.NoError(l, l.dynamic().Resource(kustomizations).Namespace(namespace).Delete(l.Context(), o.Name, metav1.DeleteOptions{}))
	}
	l.awaitLong("the flood to end", func() bool {
		return !slices.ContainsFunc(l.objects("", consumerKinds...), func(o object) bool { return isFlood(o) && !o.isReady() })
	})
}

// every repeats something until stop is called.
func (l lab) every(period time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(l.Context())
	var repeating sync.WaitGroup
	repeating.Go(func() {
		for ticks := time.Tick(period); ; do() {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	})
	stop = func() { cancel(); repeating.Wait() }
	l.Cleanup(stop)
	return stop
}

func (l lab) awaitLong(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(3 * patience); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			l.Fatal("timed out waiting for " + what)
		}
	}
}
