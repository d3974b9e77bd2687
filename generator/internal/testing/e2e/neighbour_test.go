//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TestNoisyNeighbourWithAdmission measures how long each tenant's new release waits beside one
// whose releases all turn slow: on two shards, and on one controller with as many workers as both.
func TestNoisyNeighbourWithAdmission(t *testing.T) {
	const shards, tenants = 2, 12
	l := newLab(t)
	l.servesAdmission()
	l.setWorkers(shards * workers)
	// The others have more releases between them, so some of them share its shard.
	noisy := release{tenant: "team-noisy", name: "app", interval: "1h"}.copies(3 * shards * workers)
	var quiet, asked []release
	for n := range tenants {
		quiet = append(quiet, release{tenant: team(n), name: "app", interval: "1h"}.copies(4)...)
		asked = append(asked, release{tenant: team(n), name: "new", interval: "1h"})
	}
	l.install(slices.Concat(noisy, quiet)...)

	baseline := l.flood(noisy, asked, nil)
	l.Log("unsharded:", baseline)
	l.remove(asked...)
	l.awaitReleases("to go", gone, asked...)

	l.setWorkers(workers)
	l.converge(two, "placement: {objects: all}")
	neighbours := slices.DeleteFunc(slices.Clone(quiet), func(r release) bool { return l.read(r).key() != l.read(noisy[0]).key() })
	assert.NotEmpty(l, neighbours)
	sharded := l.flood(noisy, asked, func() {
		run := l.run("apply", "--check")
		assert.Zero(l, run.code)
		l.Log(len(run.Moves), "moved; left:", run.Left)
	})
	l.Logf("sharded, with %d tenants on its shard at the start: %s", len(neighbours)/4, sharded)

	assert.LessOrEqual(l, sharded.median(), baseline.median()/10)
	assert.LessOrEqual(l, sharded.longest(), baseline.longest()/2)
}

func (l lab) setWorkers(count int) {
	l.kubectl("patch", "deployment/helm-controller", "--type=json", "--patch",
		fmt.Sprintf(`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--concurrent=%d"}]`, count))
	l.awaitDeployments()
}

// waits is what a flood costs: the other tenants, the shortest first, and its own.
type waits struct {
	others []time.Duration
	own    time.Duration
}

func (w waits) median() time.Duration  { return w.others[len(w.others)/2] }
func (w waits) longest() time.Duration { return w.others[len(w.others)-1] }

func (w waits) String() string {
	return fmt.Sprintf("median %s, longest %s, of %v; the flood's own %s", w.median(), w.longest(), w.others, w.own)
}

// flood keeps some releases upgrading while others are created. If there is a run, it comes
// every minute, and the first a whole minute after they were asked for.
func (l lab) flood(noisy, asked []release, run func()) (w waits) {
	change := func() {
		patch := fmt.Appendf(nil, `{"spec": {"values": {"slow": {"pre-upgrade": "20s"}, "changed": "%s"}}}`, time.Now())
		for _, r := range noisy {
			_, err := l.dynamic().Resource(helmReleases).Namespace(r.tenant).Patch(l.Context(), r.name, types.MergePatchType, patch, metav1.PatchOptions{})
			assert.NoError(l, err)
		}
	}
	change()
	stopChanges := l.every(15*time.Second, change)
	l.awaitReleases("to be in flight", inFlight, noisy[0])

	l.create(asked...)
	began := time.Now()
	if run != nil {
		defer l.every(time.Minute, run)()
	}
	l.awaitLong("the new releases to be Ready", func() bool {
		ready := slices.DeleteFunc(l.objects(teamPrefix, helmReleases), func(o object) bool { return o.Name != asked[0].name || !o.isReady() })
		for len(w.others) < len(ready) {
			w.others = append(w.others, since(began))
		}
		return len(ready) == len(asked)
	})

	stopChanges()
	change()
	began = time.Now()
	l.awaitLong("the flood's last change to be applied", func() bool {
		return !slices.ContainsFunc(l.objects(noisy[0].tenant, helmReleases), func(o object) bool { return !o.isReady() })
	})
	w.own = since(began)
	return w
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
