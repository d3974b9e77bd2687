package health_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestTheVerdictOnAnObjectOfAWorkingShard(t *testing.T) {
	type edits = []func(*object)
	waiting := func(reason string) func(*object) { return func(o *object) { o.Waiting = reason } }
	timeout := func(d time.Duration) func(*object) { return func(o *object) { o.Timeout = d } }
	source := func(o *object) { o.Beats = false }
	unseen := func(o *object) { o.Heartbeat = time.Time{} }

	for name, tt := range map[string]struct {
		edits   edits
		verdict health.Verdict
		reason  string
	}{
		"just reconciled":                 {nil, health.Healthy, ""},
		"one interval missed":             {edits{beat(25 * time.Minute)}, health.Healthy, ""},
		"more than that missed":           {edits{beat(26 * time.Minute)}, health.Frozen, "last reconciled 26m ago, with an interval of 10m"},
		"the same, with a long timeout":   {edits{beat(26 * time.Minute), timeout(time.Hour)}, health.Healthy, ""},
		"a heartbeat 8 days old":          {edits{beat(8 * day)}, health.Frozen, "last reconciled 8d ago, with an interval of 10m"},
		"a heartbeat from a fast clock":   {edits{beat(-time.Minute)}, health.Healthy, ""},
		"an idle source":                  {edits{source, beat(8 * day)}, health.Healthy, ""},
		"a source whose change is unseen": {edits{source, changed(5 * time.Hour)}, health.Frozen, "changed 5h ago, and still unobserved"},
		"freshly created":                 {edits{unseen, changed(10 * time.Second)}, health.Busy, "Queued"},
		"created and never seen":          {edits{unseen, changed(4 * time.Minute)}, health.Frozen, "changed 4m ago, and still unobserved"},
		"suspended":                       {edits{suspended, beat(8 * day), changed(day)}, health.Blocked, "Suspended"},
		"stalled":                         {edits{waiting("Stalled: RetriesExceeded"), beat(8 * day)}, health.Blocked, "Stalled: RetriesExceeded"},
		"waiting on a dependency":         {edits{waiting("DependencyNotReady"), beat(8 * day)}, health.Blocked, "DependencyNotReady"},
		"waiting, with a change unseen":   {edits{waiting("SourceNotReady"), changed(time.Hour)}, health.Frozen, "changed 60m ago, and still unobserved"},
		"a long install":                  {edits{inFlight, timeout(time.Hour), beat(2 * time.Hour), changed(2 * time.Hour)}, health.Busy, "Reconciling"},
		"an install that never ends":      {edits{inFlight, beat(3 * time.Hour)}, health.Frozen, "in flight, with no progress for 3h"},
		"a slow uninstall":                {edits{deleting, changed(20 * time.Minute)}, health.Busy, "Queued"},
		"a deletion that hangs":           {edits{deleting, changed(3 * day)}, health.Frozen, "changed 3d ago, and still unobserved"},
		"the same, though suspended":      {edits{deleting, suspended, changed(3 * day)}, health.Frozen, "changed 3d ago, and still unobserved"},
	} {
		t.Run(name, func(t *testing.T) {
			o := release("a", tt.edits...)
			report := assess([]controller{shard("a")}, o)
			assert.Equal(t, tally(counts{tt.verdict: 1}), report.Objects)

			findings := slices.Concat(report.Blocked, report.Busy)
			if tt.verdict == health.Frozen {
				require.Len(t, report.Problems, 1)
				assert.Equal(t, health.Frozen, report.Shards[0].Verdict)
				findings = append(findings, report.Problems[0].Objects...)
			} else {
				assert.Empty(t, report.Problems)
				assert.Equal(t, health.Healthy, report.Shards[0].Verdict)
			}
			if tt.verdict == health.Healthy {
				assert.Empty(t, findings)
			} else {
				assert.Equal(t, []health.Finding{{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Reason: tt.reason}}, findings)
			}
		})
	}
}

func TestAnObjectThatNoControllerWorksOnIsNotJudged(t *testing.T) {
	report := assess(nil, release("a", func(o *object) { o.Static = true }))

	assert.Equal(t, tally(nil), report.Objects)
	assert.Empty(t, report.Problems)
}

func TestABacklogExcusesAnOverdueObjectForAnHour(t *testing.T) {
	restarted := shard("a", func(c *controller) { c.Deployment.Pod.Started = ago(time.Minute) })
	for name, tt := range map[string]struct {
		shard controller
		work  []object
	}{
		"another object in flight": {shard("a"), []object{release("a", inFlight)}},
		"a recent start":           {shard: restarted},
		"a rollout":                {shard: shard("a", rollingOut)},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Empty(t, assess([]controller{tt.shard}, append(tt.work, release("a", changed(time.Hour)))...).Problems)
			assert.Equal(t, 1, assess([]controller{tt.shard}, append(tt.work, release("a", changed(2*time.Hour)))...).Objects[health.Frozen])
		})
	}
}

func TestAControllerThatStopsItselfUnderOOMWatchIsShortOfMemory(t *testing.T) {
	exited := corev1.ContainerStatus{Name: "manager", LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}}
	for gates, want := range map[string]bool{"OOMWatch=true": true, "OOMWatch=false": false, "DriftDetection=true": false} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Args: []string{"--feature-gates=" + gates}}}}}
		assert.Equal(t, want, health.Pod{Current: pod, Container: &exited}.OutOfMemory(), gates)
	}
}
