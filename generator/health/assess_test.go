package health_test

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestTheVerdictOnAController(t *testing.T) {
	for name, tt := range map[string]struct {
		controller controller
		objects    []object
		verdict    health.Verdict
		counts     counts
		alarm      string
	}{
		"an idle shard":                    {shard("a"), nil, health.Healthy, counts{}, ""},
		"a dead shard under Ready objects": {shard("a", down), []object{release("a"), release("a", suspended)}, health.Down, counts{health.Unserved: 1, health.Blocked: 1}, "has no ready pod: CrashLoopBackOff"},
		"a dead shard with no objects":     {shard("a", down), nil, health.Down, counts{}, "has no ready pod"},
		"a dead shard that is draining":    {shard("a", down, draining), []object{release("a")}, health.Down, counts{health.Unserved: 1}, "has no ready pod"},
		"a shard that a run is restarting": {shard("a", down, rollingOut), []object{release("a")}, health.Starting, counts{health.Healthy: 1}, ""},
		"a Ready shard that never answers": {shard("a", silent), []object{release("a")}, health.Silent, counts{health.Frozen: 1}, "did not answer its canary"},
		"one whose artifacts cannot be fetched": {shard("a", func(c *controller) {
			c.Verdict = health.Unreadable
			c.Cure = "kubectl -n flux-system edit deployment/" + c.Deployment.Name
		}), []object{release("a")}, health.Unreadable, counts{health.Unserved: 1}, "cannot be fetched"},
		"one that was too busy to":              {shard("a", busy), []object{release("a", beat(time.Second))}, health.Busy, counts{health.Healthy: 1}, ""},
		"a dead parent with objects":            {parent(down), []object{release("", unlabelled)}, health.Down, counts{health.Unserved: 1}, "helm-controller has no ready pod"},
		"a parent that is down and has none":    {parent(down), nil, health.Down, counts{}, ""},
		"a parent that has stopped reconciling": {parent(), []object{release("", unlabelled, beat(8*day))}, health.Frozen, counts{health.Frozen: 1}, "helm-controller is running, but has stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			report := assess([]controller{tt.controller}, tt.objects...)
			row := slices.Concat(report.Shards, report.Others)[0]

			assert.Equal(t, tt.verdict, row.Verdict)
			assert.Equal(t, len(tt.objects), row.Objects)
			assert.Equal(t, tally(tt.counts), report.Objects)
			assert.Equal(t, tt.controller.Key == "", len(report.Others) == 1)
			if tt.alarm == "" {
				assert.Empty(t, report.Problems)
				return
			}
			require.Len(t, report.Problems, 1)
			p := report.Problems[0]
			assert.Equal(t, tt.verdict, p.Verdict)
			assert.Equal(t, "Deployment/flux-system/"+tt.controller.Deployment.Name, p.Subject)
			assert.Equal(t, tt.controller.Key != "", p.Shard == tt.controller.Deployment.Name)
			assert.Contains(t, p.Cause, tt.alarm)
			assert.Regexp(t, `^kubectl -n flux-system \w+ deployment/`+tt.controller.Deployment.Name, p.NextStep)
			assert.Len(t, p.Objects, tt.counts[health.Unserved]+tt.counts[health.Frozen])
		})
	}
}

func TestAnObjectThatNoControllerWatchesIsUnservedWithAWayOut(t *testing.T) {
	controllers := []controller{
		shard("shard0"), shard("shard1"), shard("shard22", draining),
		shard("scoped", func(c *controller) { c.Namespace = "flux-system" }),
	}
	source := func(o *object) { o.Kind, o.Controller = "GitRepository", "source-controller" }
	for name, tt := range map[string]struct {
		object        object
		subject, next string
	}{
		"a mistyped key":                 {release("shrad1"), "HelmRelease with " + keyLabel + "=shrad1", `did you mean "shard1"?`},
		"a key in the wrong case":        {release("Shard1"), "HelmRelease with " + keyLabel + "=Shard1", `did you mean "shard1"?`},
		"a key near a draining shard":    {release("shard222"), "HelmRelease with " + keyLabel + "=shard222", `did you mean "shard0"?`},
		"an empty key":                   {release(""), "HelmRelease with " + keyLabel + "=", "the label is empty"},
		"no key, and no parent":          {release("", unlabelled), "HelmRelease with no key", "check that helm-controller is installed"},
		"a namespace that is not served": {release("scoped"), "HelmRelease with " + keyLabel + "=scoped", "add a shard that watches it"},
		"a source with a release's key":  {release("shard1", source), "GitRepository with " + keyLabel + "=shard1", "add source-controller to spec.controllers"},
		"a source with any other key":    {release("blue", source), "GitRepository with " + keyLabel + "=blue", "remove the label"},
	} {
		t.Run(name, func(t *testing.T) {
			report := assess(controllers, tt.object, tt.object)

			assert.Equal(t, tally(counts{health.Unserved: 2}), report.Objects)
			require.Len(t, report.Problems, 1)
			p := report.Problems[0]
			assert.Equal(t, health.Unserved, p.Verdict)
			assert.Equal(t, tt.subject, p.Subject)
			assert.Equal(t, "no "+tt.object.Controller+" watches them", p.Cause)
			assert.Contains(t, p.NextStep, tt.next)
			assert.Len(t, p.Objects, 2)
		})
	}
}

func TestAControllerThatSomeoneElseMadeCountsAsServing(t *testing.T) {
	foreign := shard("tenants", func(c *controller) { c.Key, c.Deployment.Name = "", "flux-tenants" })
	stopped := shard("tenants", down, func(c *controller) { c.Key, c.Deployment.Name = "", "old-tenants" })

	for _, controllers := range [][]controller{{foreign}, {stopped, foreign}, {foreign, stopped}} {
		report := assess(controllers, release("tenants"))
		assert.Equal(t, counts{health.Healthy: 1}, report.Objects)
		assert.Empty(t, report.Problems)
	}
}

func TestControllersComeFirstAndThenUnservedKeysInOrder(t *testing.T) {
	var subjects []string
	for _, p := range assess([]controller{shard("m", down)}, release("z"), release("a"), release("", unlabelled), release("")).Problems {
		subjects = append(subjects, p.Subject)
	}

	require.Len(t, subjects, 5)
	assert.Equal(t, "Deployment/flux-system/helm-controller-m", subjects[0])
	assert.IsIncreasing(t, subjects[1:])
}

func TestTheOldestHeartbeatIsOfObjectsThatShouldHaveOne(t *testing.T) {
	report := assess([]controller{shard("a")},
		release("a"), release("a", beat(7*time.Minute)),
		release("a", beat(day), suspended),
		release("a", beat(day), func(o *object) { o.Waiting = "DependencyNotReady" }),
		release("a", beat(day), func(o *object) { o.Beats = false }))

	assert.EqualValues(t, 7*60, report.Shards[0].OldestHeartbeatSeconds)
}

func TestBalanceIsOverTheHelmShardsThatStay(t *testing.T) {
	other := shard("a", func(c *controller) { c.Name = "kustomize-controller" })
	objects := slices.Concat(slices.Repeat([]object{release("a")}, 6), slices.Repeat([]object{release("b")}, 2))

	assert.Equal(t, &health.Balance{Min: 2, Max: 6, SpreadPercent: 100},
		assess([]controller{shard("a"), shard("b"), shard("c", draining), other, parent()}, objects...).Balance)
	assert.Nil(t, assess([]controller{shard("a"), parent()}, objects[0]).Balance)
	assert.Nil(t, assess([]controller{shard("a"), shard("b")}).Balance)
}

func TestAHealthyObjectIsNotKept(t *testing.T) {
	a, o := health.NewAssessment([]controller{shard("a")}, keyLabel, now), release("a")
	const objects = 10_000
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for range objects {
		a.Add(new(o))
	}
	runtime.GC()
	runtime.ReadMemStats(&after)

	assert.Less(t, after.HeapAlloc, before.HeapAlloc+objects*16)
	assert.Equal(t, counts{health.Healthy: objects}, a.Report().Objects)
}

func TestAnObjectWithTwoControllersIsContested(t *testing.T) {
	unpatched := parent(func(c *controller) { c.Selector = selector("") })
	report := assess([]controller{unpatched, shard("a")}, release("a"), release("", unlabelled))

	assert.Equal(t, counts{health.Healthy: 1, health.Contested: 1}, report.Objects)
	require.Len(t, report.Problems, 1)
	assert.Equal(t, "Deployment/flux-system/flux and Deployment/flux-system/helm-controller-a", report.Problems[0].Subject)
	assert.Contains(t, report.Problems[0].NextStep, "--parent-patch")
	assert.Empty(t, assess([]controller{with(unpatched, down), shard("a")}, release("a")).Problems, "one that is stopped is no rival")
}
