package shard

import (
	"cmp"
	"fmt"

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
	if c.StartupProbe.FailureThreshold > ceilDiv(startup.Budget.Seconds(), startup.Period.Seconds()) {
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
	inherited := allowance(cmp.Or(c.StartupProbe, c.LivenessProbe)) - probe.InitialDelaySeconds
	probe.FailureThreshold = ceilDiv(max(settings.Budget.Seconds(), inherited), probe.PeriodSeconds)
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
		tune("failureThreshold", &probe.FailureThreshold, ceilDiv(settings.Budget.Seconds(), cmp.Or(probe.PeriodSeconds, defaultPeriodSeconds)), "budget")
	}
}

// allowance is the seconds that a probe lets a container fail from its start.
func allowance(p *corev1.Probe) int32 {
	return p.InitialDelaySeconds + cmp.Or(p.FailureThreshold, defaultFailureThreshold)*cmp.Or(p.PeriodSeconds, defaultPeriodSeconds)
}

func ceilDiv(a, b int32) int32 { return (a + b - 1) / b }

func probesOf(c *corev1.Container) map[string]*corev1.Probe {
	probes := map[string]*corev1.Probe{}
	for name, probe := range map[string]*corev1.Probe{"livenessProbe": c.LivenessProbe, "readinessProbe": c.ReadinessProbe, "startupProbe": c.StartupProbe} {
		if probe != nil {
			probes[name] = probe
		}
	}
	return probes
}
