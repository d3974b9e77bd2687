package shard

import (
	"cmp"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/policy"
)

// What the kubelet assumes of a probe that leaves these out.
const (
	defaultPeriodSeconds    = 10
	defaultFailureThreshold = 3
)

func (b *builder) buildProbes() {
	c, path := b.main()
	if c.LivenessProbe == nil {
		return // the audit refuses it
	}
	// Startup comes first, so that it copies the liveness probe as inherited.
	startup := b.settings.Probes.Startup
	c.StartupProbe = startupProbe(c, startup)
	reason := "a copy of the liveness probe, with the policy's budget for a slow start"
	if c.StartupProbe.FailureThreshold > tries(startup.Budget.Seconds(), startup.Period.Seconds()) {
		reason = "a copy of the liveness probe, with the parent's budget, which is longer than the policy's"
	}
	b.set(path+".startupProbe", fmt.Sprintf("%d tries, %ds apart", c.StartupProbe.FailureThreshold, c.StartupProbe.PeriodSeconds), reason)
	b.because("probes.startup.budget")

	b.tuneLiveness(c.LivenessProbe, path+".livenessProbe")
}

// startupProbe returns the startup probe for a container that has a liveness probe.
func startupProbe(c *corev1.Container, settings policy.Probe) *corev1.Probe {
	probe := c.LivenessProbe.DeepCopy()
	probe.PeriodSeconds = settings.Period.Seconds()
	if settings.Timeout != nil {
		probe.TimeoutSeconds = settings.Timeout.Seconds()
	}
	probe.TerminationGracePeriodSeconds = graceOf(settings)
	inherited := allowance(cmp.Or(c.StartupProbe, c.LivenessProbe)) - int64(probe.InitialDelaySeconds)
	probe.FailureThreshold = tries(max(int64(settings.Budget.Seconds()), inherited), probe.PeriodSeconds)
	return probe
}

func (b *builder) tuneLiveness(probe *corev1.Probe, path string) {
	tune := func(field string, into *int32, value int32, setting string) {
		*into = value
		b.setByPolicy(path+"."+field, fmt.Sprint(value), "probes.liveness."+setting)
	}
	settings := b.settings.Probes.Liveness
	if settings.Period != nil {
		tune("periodSeconds", &probe.PeriodSeconds, settings.Period.Seconds(), "period")
	}
	if settings.Timeout != nil {
		tune("timeoutSeconds", &probe.TimeoutSeconds, settings.Timeout.Seconds(), "timeout")
	}
	if settings.Budget != nil {
		tune("failureThreshold", &probe.FailureThreshold,
			tries(settings.Budget.Seconds(), cmp.Or(probe.PeriodSeconds, defaultPeriodSeconds)), "budget")
	}
	probe.TerminationGracePeriodSeconds = graceOf(settings)
	b.set(path+".terminationGracePeriodSeconds", fmt.Sprint(settings.GracePeriod.Seconds()),
		"a hung process ignores SIGTERM, and would last the pod's whole grace period")
	b.because("probes.liveness.gracePeriod")
}

func graceOf(settings policy.Probe) *int64 {
	if settings.GracePeriod == nil {
		return nil
	}
	return new(int64(settings.GracePeriod.Seconds()))
}

// allowance is the seconds that a probe lets a container fail from its start.
// Two valid fields can multiply to more than an int32 holds.
func allowance(p *corev1.Probe) int64 {
	return int64(p.InitialDelaySeconds) + int64(cmp.Or(p.FailureThreshold, defaultFailureThreshold))*int64(cmp.Or(p.PeriodSeconds, defaultPeriodSeconds))
}

// tries is the fewest tries, a period apart, that last the given seconds.
func tries[S int32 | int64](seconds S, period int32) int32 {
	return capped((int64(seconds) + int64(period) - 1) / int64(period))
}

func capped(n int64) int32 { return int32(min(n, math.MaxInt32)) }
