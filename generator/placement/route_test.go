package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

type moves = map[string]string

func waiting(o *flux.Object) { o.Ready, o.Observed, o.Changed = false, false, now.Add(-30*time.Second) }

func installing(o *flux.Object) {
	waiting(o)
	o.Observed, o.InFlight, o.Unfinished, o.Stake, o.Heartbeat = true, true, true, flux.HelmAction, now.Add(-20*time.Second)
}

func checkingHealth(o *flux.Object) {
	installing(o)
	o.Stake = flux.Nothing
}

func (s *scene) down(key string, span time.Duration) {
	s.shard(key).Pod = health.Pod{Stuck: true}
	s.record(key).Fitness.DownSince = now.Add(-span)
}

func (s *scene) crash(key string) {
	exited := &corev1.ContainerStatus{LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}}
	s.shard(key).Pod = health.Pod{CrashLoop: true, Container: exited}
}

func TestWhatAKeySheds(t *testing.T) {
	for name, tt := range map[string]struct {
		arrange func(*scene)
		want    moves
	}{
		"nothing, while it works":           {func(*scene) {}, moves{}},
		"nothing, in its first minute down": {func(s *scene) { s.down("shard0", time.Minute) }, moves{}},
		"everything after two, to the lightest keys": {
			func(s *scene) { s.down("shard0", 2*time.Minute) }, moves{"a/web": "shard1", "b/web": "shard2"}},
		"nothing, with evacuateAfter: never": {func(s *scene) {
			s.down("shard0", time.Hour)
			s.plan.Placement.EvacuateAfter = &policy.Deadline{Never: true}
		}, moves{}},
		"pinned tenants too, once it has failed": {func(s *scene) {
			s.down("shard0", time.Hour)
			s.plan.Placement.Pins = map[string]string{"a": "shard0"}
		}, moves{"a/web": "shard1", "b/web": "shard2"}},
		"to the parent, with no key open": {func(s *scene) {
			for _, key := range s.plan.Keys {
				s.down(key, time.Hour)
			}
		}, moves{"a/web": "", "b/web": ""}},
		"not to a key that is unproven": {func(s *scene) {
			s.down("shard0", time.Hour)
			s.record("shard1").Fitness.Proof = ""
		}, moves{"a/web": "shard2", "b/web": "shard2"}},
		"all but the suspect, and what its tenant changed with it": {func(s *scene) {
			s.down("shard0", time.Hour)
			s.crash("shard0")
			s.add("a/huge", "shard0", installing)
			s.add("a/as-huge", "shard0", waiting)
		}, moves{"a/web": "shard1", "b/web": "shard2"}},
		"work that began only after an earlier crash": {func(s *scene) {
			s.down("shard0", time.Hour)
			s.crash("shard0")
			s.add("a/huge", "shard0", installing)
			s.add("b/later", "shard0", installing)
			s.record("shard0").Fitness.Suspects = []string{"HelmRelease/a/huge"}
		}, moves{"a/web": "shard1", "b/web": "shard2", "b/later": "shard2"}},
		"everything, once it has given up on a fetch": {func(s *scene) {
			s.plan.Placement.EvacuateAfter = &policy.Deadline{}
			s.add("a/cut-off", "shard0", func(o *flux.Object) {
				o.Ready, o.Waiting, o.Message, o.Heartbeat = false, "ArtifactFailed", "giving up after 10 attempt(s)", now
			})
		}, moves{"a/web": "shard1", "a/cut-off": "shard1", "b/web": "shard2"}},
		"idle releases under a cordon, but for pins and what its trial rests on": {func(s *scene) {
			s.record("shard0").BusySince = now
			s.record("shard0").Trial.Failures = map[string]string{"HelmRelease/b/failed": "Failed"}
			s.add("b/failed", "shard0")
			s.plan.Placement.Pins = map[string]string{"a": "shard0"}
		}, moves{"b/web": "shard1"}},
		"all but a flood, waiting or not": {func(s *scene) {
			s.add("a/1", "shard0", installing)
			s.add("a/2", "shard0", installing)
			s.add("a/3", "shard0", waiting)
		}, moves{"b/web": "shard1"}},
		"nothing for a queue that turns over": {func(s *scene) {
			for _, name := range []string{"a/1", "a/2"} {
				s.add(name, "shard0", installing, func(o *flux.Object) { o.Heartbeat = now })
			}
		}, moves{}},
		"the neighbours of a flood that is on its way from the parent": {func(s *scene) {
			s.add("a/1", "", installing)
			s.add("a/2", "", installing)
			s.add("a/3", "", waiting)
			s.add("a/4", "", waiting)
			s.add("b/new", "", waiting)
		}, moves{"a/3": "shard0", "a/4": "shard0", "b/web": "shard1", "b/new": "shard1"}},
		"a key that nothing serves, unless Git holds it": {func(s *scene) {
			s.add("a/orphan", "shard9")
			s.add("c/declared", "shard9", func(o *flux.Object) {
				o.Writers = []flux.Writer{{Label: flux.DefaultKeyLabel, Manager: "kustomize-controller"}}
			})
		}, moves{"a/orphan": "shard0"}},
	} {
		s := newScene(t, 3)
		s.plan.Placement.Rebalance.Threshold = new(1000)
		s.add("a/web", "shard0")
		s.add("b/web", "shard0")
		tt.arrange(s)
		assert.Equal(t, tt.want, s.moves(), name)
	}
}

func TestWorkUnderWhichTheParentGoesDownGoesBackAndStays(t *testing.T) {
	s := newScene(t, 1)
	s.state.Tenants["a"] = "shard0"
	s.down("shard0", time.Hour)
	s.add("a/web", "")
	assert.Empty(t, s.moves())

	working := s.shard("").Pod
	s.crash("")
	assert.Equal(t, moves{"a/web": "shard0"}, s.moves())

	s.shard("").Pod = working
	s.objects = nil
	s.add("a/web", "shard0")
	assert.Empty(t, s.moves())
}

func TestAFloodOfKustomizationsGoesToOneKeyAndNoneRunsTwice(t *testing.T) {
	s := newSceneOf(t, flux.Kustomization, 2)
	s.add("flux-system/old0", "shard0")
	s.add("flux-system/old1", "shard1")
	s.add("flux-system/later", "", waiting, func(o *flux.Object) { o.Changed = now })
	failed := func(o *flux.Object) {
		waiting(o)
		o.Observed, o.Waiting, o.RetryInterval, o.Heartbeat = true, "HealthCheckFailed", 10*time.Minute, now
	}
	for i, edit := range []func(*flux.Object){failed, checkingHealth, checkingHealth, waiting, waiting, waiting} {
		s.add(fmt.Sprint("flux-system/flood", i), "", edit)
	}
	assert.Equal(t, moves{
		"flux-system/flood3": "shard0", "flux-system/flood4": "shard0", "flux-system/flood5": "shard0",
		"flux-system/old0": "shard1", "flux-system/later": "shard1",
	}, s.moves())
}

func TestAFloodLastsWhileItsWorkersAreBetweenObjects(t *testing.T) {
	s := newScene(t, 2)
	s.record("shard0").Fitness.Flood = []string{"a"}
	s.state.Tenants = map[string]string{"a": "shard0", "b": "shard0"}
	s.add("a/1", "shard0", waiting)
	s.add("a/2", "shard0", waiting)
	s.add("b/web", "shard1")
	s.plan.Placement.Rebalance.Threshold = new(1000)
	assert.Empty(t, s.moves())

	s.objects = s.objects[1:]
	assert.Equal(t, moves{"b/web": "shard0"}, s.moves(), "and then its neighbours return")
}
