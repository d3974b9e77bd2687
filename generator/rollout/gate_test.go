package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestHowAGateEnds(t *testing.T) {
	ready := health.Pod{Ready: true}
	for name, tt := range map[string]struct {
		gate              gate
		verdict           health.Verdict
		pod               health.Pod
		failed, undecided bool
	}{
		"it answers":                          {gate{startup: startup{up: true}}, health.Healthy, ready, false, false},
		"it is too busy to":                   {gate{startup: startup{up: true}}, health.Busy, ready, false, false},
		"it misses a whole ping":              {gate{startup: startup{up: true}}, health.Silent, ready, true, false},
		"it misses a ping that was cut short": {gate{startup: startup{up: true}}, health.Starting, ready, true, true},
		"it crashes, however short the gate":  {gate{startup: startup{failed: true}}, health.Down, health.Pod{}, true, false},
		"it is not up in all of its time":     {gate{}, health.Starting, health.Pod{}, true, false},
		"nor in all that a last run has":      {gate{written: now, allowed: time.Hour, final: true}, health.Starting, health.Pod{}, true, false},
		"it is not up in a part of its time":  {gate{written: now, allowed: time.Hour}, health.Starting, health.Pod{}, true, true},
	} {
		f, failed := tt.gate.judge(tt.verdict, tt.pod, now)
		assert.Equal(t, tt.failed, failed, name)
		assert.Equal(t, tt.failed, f.cause != "", name)
		assert.Equal(t, tt.undecided, f.undecided, name)
	}
}

func TestWhenAPodCountsAsUp(t *testing.T) {
	running := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Ready: true}}}}
	up := func(restarts int32) health.Pod {
		return health.Pod{Ready: true, RolledOut: true, Current: running, Restarts: restarts}
	}
	stuck := health.Pod{Stuck: true}
	// The pods are seen 6 seconds apart, and have 10 to settle or to get unstuck.
	for name, tt := range map[string]struct {
		pods       []health.Pod
		up, failed bool
	}{
		"it has yet to settle":         {pods: []health.Pod{up(0), up(0)}},
		"it has settled":               {pods: []health.Pod{up(0), up(0), up(0)}, up: true},
		"a restart begins that again":  {pods: []health.Pod{up(0), up(0), up(1), up(1)}},
		"it restarts twice":            {pods: []health.Pod{up(0), up(1), up(2)}, failed: true},
		"it is in a crash loop":        {pods: []health.Pod{{CrashLoop: true}}, failed: true},
		"a pull fails for a moment":    {pods: []health.Pod{stuck, stuck, {}, stuck}},
		"a pull fails for much longer": {pods: []health.Pod{stuck, stuck, stuck}, failed: true},
	} {
		s := startup{began: now, settle: 10 * time.Second, patience: 10 * time.Second}
		for i, pod := range tt.pods {
			s.see(pod, now.Add(time.Duration(i)*6*time.Second))
		}
		assert.Equal(t, tt.up, s.up, name)
		assert.Equal(t, tt.failed, s.failed, name)
	}
}
