package shard_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func onLiveness(edit func(*corev1.Probe)) fixture.Edit {
	return onContainer(func(c *container) { edit(c.LivenessProbe) })
}

func budgetOf(p *corev1.Probe) int64 { return int64(p.FailureThreshold) * int64(p.PeriodSeconds) }

func TestAShardGetsFiveMinutesToStartAndTenSecondsToDie(t *testing.T) {
	b := fixture.Bundle(t)
	parent := helmOf(t, b)
	c := controllerOf(shardOf(t, b))

	require.NotNil(t, c.StartupProbe)
	assert.EqualValues(t, 300, budgetOf(c.StartupProbe))
	assert.EqualValues(t, 10, c.StartupProbe.PeriodSeconds)
	assert.Equal(t, parent.LivenessProbe.ProbeHandler, c.StartupProbe.ProbeHandler)
	parent.LivenessProbe.TerminationGracePeriodSeconds = new(int64(10))
	assert.Equal(t, parent.LivenessProbe, c.LivenessProbe)
	assert.Equal(t, parent.ReadinessProbe, c.ReadinessProbe)
}

func TestStartupHasTheTimeoutOfLiveness(t *testing.T) {
	for _, seconds := range []int32{0, 1, 7, 25} {
		b := fixture.Bundle(t, onLiveness(func(p *corev1.Probe) { p.TimeoutSeconds = seconds }))
		assert.Equal(t, seconds, controllerOf(shardOf(t, b)).StartupProbe.TimeoutSeconds)
	}
}

func TestStartupHasTheHandlerOfLiveness(t *testing.T) {
	for name, handler := range map[string]corev1.ProbeHandler{
		"exec": {Exec: &corev1.ExecAction{Command: []string{"check"}}},
		"tcp":  {TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(7202)}},
		"grpc": {GRPC: &corev1.GRPCAction{Port: 7202}},
		"http": {HTTPGet: &corev1.HTTPGetAction{Path: "/live", Port: intstr.FromInt32(7202), HTTPHeaders: []corev1.HTTPHeader{{Name: "A", Value: "b"}}}},
	} {
		b := fixture.Bundle(t, onLiveness(func(p *corev1.Probe) { p.ProbeHandler = handler }))
		assert.Equal(t, handler, controllerOf(shardOf(t, b)).StartupProbe.ProbeHandler, name)
	}
}

func TestTheTwoProbesShareNothing(t *testing.T) {
	c := controllerOf(shardOf(t, fixture.Bundle(t)))
	liveness := c.LivenessProbe.DeepCopy()

	c.StartupProbe.TimeoutSeconds++
	c.StartupProbe.HTTPGet.Path += "/other"
	assert.Equal(t, liveness, c.LivenessProbe)
}

func TestTuningOneProbeLeavesTheOther(t *testing.T) {
	b := fixture.Bundle(t, onLiveness(func(p *corev1.Probe) { p.TimeoutSeconds = 7 }))
	untuned := controllerOf(shardOf(t, b))

	c := controllerOf(shardOf(t, b, "probes: {liveness: {budget: 95s, period: 20s, timeout: 3s}}"))
	assert.Equal(t, untuned.StartupProbe, c.StartupProbe)
	assert.Equal(t, &corev1.Probe{ProbeHandler: untuned.LivenessProbe.ProbeHandler, PeriodSeconds: 20, TimeoutSeconds: 3, FailureThreshold: 5, TerminationGracePeriodSeconds: new(int64(10))}, c.LivenessProbe)

	c = controllerOf(shardOf(t, b, "probes: {startup: {budget: 10m, period: 20s, timeout: 3s}}"))
	assert.Equal(t, untuned.LivenessProbe, c.LivenessProbe)
	assert.Equal(t, &corev1.Probe{ProbeHandler: untuned.LivenessProbe.ProbeHandler, PeriodSeconds: 20, TimeoutSeconds: 3, FailureThreshold: 30}, c.StartupProbe)
}

func TestTheThresholdRoundsUpSoThatTheBudgetIsNeverCut(t *testing.T) {
	for settings, want := range map[string]struct{ period, threshold int32 }{
		"{budget: 95s, period: 10s}":  {10, 10},
		"{budget: 100s, period: 10s}": {10, 10},
		"{budget: 101s}":              {10, 11},
		"{period: 7s}":                {7, 43},
	} {
		probe := controllerOf(shardOf(t, fixture.Bundle(t), "probes: {startup: "+settings+"}")).StartupProbe
		assert.Equal(t, want.period, probe.PeriodSeconds, settings)
		assert.Equal(t, want.threshold, probe.FailureThreshold, settings)
	}
}

func TestALivenessBudgetIsCountedInTheParentsPeriod(t *testing.T) {
	for period, threshold := range map[int32]int32{0: 6, 25: 3} {
		b := fixture.Bundle(t, onLiveness(func(p *corev1.Probe) { p.PeriodSeconds = period }))
		probe := controllerOf(shardOf(t, b, "probes: {liveness: {budget: 1m}}")).LivenessProbe
		assert.Equal(t, period, probe.PeriodSeconds)
		assert.Equal(t, threshold, probe.FailureThreshold)
	}
}

func TestStartupIsNeverStricterThanTheParent(t *testing.T) {
	startup := func(threshold, period, delay int32) fixture.Edit {
		return onContainer(func(c *container) {
			c.StartupProbe = &corev1.Probe{ProbeHandler: c.LivenessProbe.ProbeHandler, FailureThreshold: threshold, PeriodSeconds: period, InitialDelaySeconds: delay}
		})
	}
	for name, tt := range map[string]struct {
		edit    fixture.Edit
		allowed int64
	}{
		"the kubelet's defaults":  {onLiveness(func(*corev1.Probe) {}), 30},
		"a patient liveness":      {onLiveness(func(p *corev1.Probe) { p.FailureThreshold, p.PeriodSeconds = 20, 45 }), 900},
		"a delayed liveness":      {onLiveness(func(p *corev1.Probe) { p.InitialDelaySeconds = 700 }), 730},
		"its own startup probe":   {startup(61, 15, 100), 1015},
		"more than an int32 fits": {startup(math.MaxInt32, 10, 0), math.MaxInt32 * 10},
	} {
		t.Run(name, func(t *testing.T) {
			s := shardOf(t, fixture.Bundle(t, tt.edit), "probes: {startup: {budget: 10s}}")
			probe := controllerOf(s).StartupProbe
			allowed := int64(probe.InitialDelaySeconds) + budgetOf(probe)

			assert.GreaterOrEqual(t, allowed, tt.allowed)
			assert.Less(t, allowed, tt.allowed+int64(probe.PeriodSeconds))
			assert.Greater(t, int64(*s.Deployment.Spec.ProgressDeadlineSeconds), min(allowed, math.MaxInt32-1))
			assert.Contains(t, decisionAt(t, s, containerPath+".startupProbe").Reason, "the parent's budget")
		})
	}
}

func TestTheProgressDeadlineOutlastsTheStartupBudget(t *testing.T) {
	for _, budget := range []string{"1m", "5m", "10m", "720h"} {
		s := shardOf(t, fixture.Bundle(t), "probes: {startup: {budget: "+budget+"}}")
		assert.Greater(t, int64(*s.Deployment.Spec.ProgressDeadlineSeconds), budgetOf(controllerOf(s).StartupProbe), budget)
	}
}

func TestAProbeCanHaveAGracePeriodOfItsOwn(t *testing.T) {
	fleet, err := shard.Build(fixture.Bundle(t), fixture.Policy(t, "shards: {count: 1}", "probes: {liveness: {gracePeriod: 7s}}"), []string{"shard0"})
	require.NoError(t, err)
	c := fleet.Shards[0].Deployment.Spec.Template.Spec.Containers[0]
	assert.Equal(t, new(int64(7)), c.LivenessProbe.TerminationGracePeriodSeconds)
	assert.Nil(t, c.StartupProbe.TerminationGracePeriodSeconds)
}
