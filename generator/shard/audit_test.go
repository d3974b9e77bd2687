package shard_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

func patchOfController(fields string) string {
	return "patch: {spec: {template: {spec: {containers: [{name: helm-controller, " + fields + "}]}}}}"
}

// finding is a fault of the parent, at a path of the bundle, or of a setting.
type finding struct {
	name, rule, says string
	edit             fixture.Edit
	path             string
	setting          string
}

func findings() []finding {
	limitsOfSource := &corev1.ResourceFieldSelector{ContainerName: "source-controller", Resource: "limits.memory"}
	files := []corev1.DownwardAPIVolumeFile{{Path: "limit", ResourceFieldRef: limitsOfSource}}
	return []finding{
		{name: "a variable on loopback", rule: "loopback-peer", says: "env[VAULT_ADDR] points at loopback",
			edit: withEnv(envVar{Name: "VAULT_ADDR", Value: "https://127.0.0.1:8200/v1"}), path: containerPath + ".env[VAULT_ADDR]"},
		{name: "a flag on loopback", rule: "loopback-peer", says: "args[--otel] points at loopback",
			edit: withArgs("--otel=a=b,endpoint=[::1]:4317"), path: containerPath + ".args[--otel]"},
		{name: "a nameserver on loopback", rule: "loopback-peer", says: "dnsConfig points at loopback",
			edit: onPod(func(pod *podSpec) { pod.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.53"}} }), path: podPath + ".dnsConfig"},
		{name: "a host alias on loopback", rule: "loopback-peer", says: "hostAliases points at loopback",
			edit: onPod(func(pod *podSpec) {
				pod.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"api"}}}
			}), path: podPath + ".hostAliases"},
		{name: "artifacts on loopback", rule: "loopback-peer", says: "advertises artifacts on loopback",
			edit: withFlag(flux.SourceController, flux.AdvertiseFlag, "localhost:7000"), path: podPath + ".containers[source-controller].args[--storage-adv-addr]"},
		{name: "a loopback peer set by the policy", rule: "loopback-peer", says: "env[PEER] points at loopback", setting: "env: {set: {PEER: 'localhost:1'}}"},

		{name: "a variable that is not set", rule: "dangling-reference", says: "refers to $(REGION), which is not set before it",
			edit: withArgs("--region=$(REGION)"), path: containerPath + ".args[--region]"},
		{name: "a variable that is set too late", rule: "dangling-reference", says: "refers to $(B), which is not set before it",
			edit: withEnv(envVar{Name: "A", Value: "$(B)"}, envVar{Name: "B", Value: "b"}), path: containerPath + ".env[A]"},
		{name: "a probe of a sibling's port", rule: "dangling-reference", says: `livenessProbe calls port "health-sc"`,
			edit: onLiveness(func(p *corev1.Probe) { p.HTTPGet.Port = intstr.FromString("health-sc") }), path: containerPath + ".livenessProbe"},
		{name: "a probe with no handler", rule: "dangling-reference", says: "readinessProbe calls port",
			edit: onContainer(func(c *container) { c.ReadinessProbe.HTTPGet = nil }), path: containerPath + ".readinessProbe"},
		{name: "a hook on a sibling's port", rule: "dangling-reference", says: `lifecycle.preStop calls port "events"`,
			edit: onContainer(func(c *container) {
				c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("events")}}}
			}), path: containerPath + ".lifecycle.preStop"},
		{name: "a mount with no volume", rule: "dangling-reference", says: "volumeMounts[scratch] names a volume",
			edit: onPod(func(pod *podSpec) { pod.Volumes = nil }), path: containerPath + ".volumeMounts[scratch]"},
		{name: "a variable from a sibling", rule: "dangling-reference", says: `reads from container "source-controller"`,
			edit: withEnv(envVar{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: limitsOfSource}}), path: containerPath + ".env[GOMEMLIMIT]"},
		{name: "a file from a sibling", rule: "dangling-reference", says: `reads from container "source-controller"`,
			edit: withVolume("info", corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: files}}, true), path: podPath + ".volumes[info]"},
		{name: "a projected file from a sibling", rule: "dangling-reference", says: `reads from container "source-controller"`,
			edit: withVolume("info", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
				Sources: []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: files}}},
			}}, true), path: podPath + ".volumes[info]"},

		{name: "a denied variable set by the policy", rule: "denied-env", says: "env[HTTP_PROXY] is set, but also denied by HTTP_PROXY", setting: "env: {set: {HTTP_PROXY: 'http://egress:8080'}}"},
		{name: "a denied variable from a patch", rule: "denied-env", says: "also denied by SOURCE_*_LOCALHOST", setting: patchOfController("env: [{name: SOURCE_X_LOCALHOST, value: x}]")},
		{name: "no liveness probe", rule: "liveness-probe", says: "livenessProbe is missing",
			edit: onContainer(func(c *container) { c.LivenessProbe = nil }), path: containerPath},
		{name: "liveness removed by a patch", rule: "liveness-probe", says: "livenessProbe is missing", setting: patchOfController("livenessProbe: null")},
		{name: "a sidecar", rule: "lost-container", says: "containers[agent] is not a Flux controller",
			edit: withSidecar(container{Name: "agent", Image: "agent:1"}), path: podPath + ".containers[agent]"},
		{name: "a bypass undone by a patch", rule: "proxy-bypass", says: "sends the API server's traffic to a proxy",
			setting: patchOfController("env: [{name: NO_PROXY, value: .svc}]") + "\n  " + withProxy},
		{name: "a request above the inherited limit", rule: "request-above-limit", says: "request 1Gi of memory, above the limit of 512Mi", setting: "resources: {requests: {memory: 1Gi}}"},
		{name: "a limit below the inherited request", rule: "request-above-limit", says: "request 10m of cpu, above the limit of 5m", setting: "resources: {limits: {cpu: 5m}}"},
		{name: "no service account", rule: "service-account", says: "serviceAccountName is missing",
			edit: onPod(func(pod *podSpec) { pod.ServiceAccountName = "" }), path: podPath},
		{name: "a claim", rule: "unshareable-volume", says: "volumes[cache] would be shared", edit: withVolume("cache", claim("cache"), true), path: podPath + ".volumes[cache]"},
		{name: "a scheduling gate", rule: "unsupported-field", says: "schedulingGates cannot be inherited",
			edit: onPod(func(pod *podSpec) { pod.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }), path: podPath + ".schedulingGates"},
		{name: "a block device", rule: "unsupported-field", says: "volumeDevices cannot be inherited",
			edit: onContainer(func(c *container) { c.VolumeDevices = []corev1.VolumeDevice{{Name: "disk", DevicePath: "/dev/x"}} }), path: containerPath + ".volumeDevices"},
		{name: "the parent's selector label", rule: "selected-by-parent", says: "are selected by the parent's Deployment flux", setting: "podLabels: {tier: control}",
			edit: func(d *deployment, pod *podSpec, _ *container) {
				d.Spec.Template.Labels["tier"] = "control"
				d.Spec.Selector.MatchLabels = map[string]string{"tier": "control"}
				pod.Containers = pod.Containers[1:2]
			}},
	}
}

func (f finding) bundle(t *testing.T) *bundle.Bundle {
	t.Helper()
	if f.edit == nil {
		return fixture.Bundle(t)
	}
	return fixture.Bundle(t, f.edit)
}

func TestTheAuditRefusesWithTheLineAtFault(t *testing.T) {
	for _, f := range findings() {
		t.Run(f.name, func(t *testing.T) {
			b := f.bundle(t)
			p := refusal(t, b, f.setting)

			assert.Contains(t, p.Message, f.says)
			assert.Contains(t, p.Message, "(rule "+f.rule+")")
			assert.NotEmpty(t, p.Remedy)
			if f.setting != "" {
				assert.Equal(t, policyLine(6), p.Position)
			} else {
				assert.Equal(t, b.Deployments[0].At(f.path), p.Position)
			}
		})
	}
}

func TestAWaiverTurnsOffItsOwnRuleAloneAndIsOnRecord(t *testing.T) {
	for _, f := range findings() {
		t.Run(f.name, func(t *testing.T) {
			s := shardOf(t, f.bundle(t), "waivers: [{rule: "+f.rule+", reason: tried in staging}]", f.setting)
			i := slices.IndexFunc(s.Decisions, func(d shard.Decision) bool { return d.Action == shard.Waived })
			require.GreaterOrEqual(t, i, 0)
			assert.Equal(t, f.rule+": tried in staging", s.Decisions[i].Reason)
			assert.Equal(t, policyLine(6), s.Decisions[i].Source)

			other := "service-account"
			if f.rule == other {
				other = "liveness-probe"
			}
			assert.Contains(t, refusal(t, f.bundle(t), "waivers: [{rule: "+other+", reason: tried in staging}]", f.setting).Message, f.says)
		})
	}
}

func TestAWaiverOfAnUnknownRuleIsRefused(t *testing.T) {
	p := refusal(t, fixture.Bundle(t), "waivers: [{rule: loopback-pear, reason: typo}]")

	assert.Equal(t, problem.Problem{Position: policyLine(6), Message: `"loopback-pear" is not a rule that can be waived`, Remedy: `did you mean "loopback-peer"?`}, p)
}

func TestLoopbackIsAPeerWhereAKeptSidecarListens(t *testing.T) {
	vault := container{Name: "vault", Image: "vault:1", Ports: []corev1.ContainerPort{{ContainerPort: 8200}}}
	address := envVar{Name: "VAULT_ADDR", Value: "http://localhost:8200"}
	b := fixture.Bundle(t, withSidecar(vault), withEnv(address))

	assert.Contains(t, controllerOf(shardOf(t, b, "containers: {vault: keep}")).Env, address)
	assert.Contains(t, refusal(t, b, "containers: {vault: drop}").Message, "points at loopback")
}

func TestAParentThatWouldAlsoWatchTheShardsObjectsIsRefused(t *testing.T) {
	for _, selector := range []string{"", "team=a", "sharding.fluxcd.io/key notin (other)"} {
		b := fixture.Bundle(t, withFlag(flux.HelmController, flux.SelectorFlag, selector))
		p := refusal(t, b)

		assert.Contains(t, p.Message, "the parent's helm-controller also watches the shards' objects", selector)
		assert.Contains(t, p.Remedy, "!sharding.fluxcd.io/key")
		assert.Contains(t, p.Remedy, "shardgen render --parent-patch")
		assert.Equal(t, b.Deployments[0].At(containerPath+".args[--watch-label-selector]"), p.Position)
	}
}

func TestAParentMustAlsoLeaveTheIntakeKeyAlone(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.HelmController, flux.SelectorFlag, "sharding.fluxcd.io/key notin (shard0)"))

	assert.Equal(t, "shard0", shardOf(t, b).Key)
	assert.Contains(t, refusal(t, b, "placement: {namespaces: ['*'], intake: tenants}").Message, "also watches")
}

func TestABrokenSelectorOfTheParentIsRefused(t *testing.T) {
	assert.Contains(t, refusal(t, fixture.Bundle(t, withFlag(flux.HelmController, flux.SelectorFlag, "a in ("))).Message, "is not a label selector")
}

func TestAControllerThatMayNeverSeeItsFlagsIsRefused(t *testing.T) {
	for _, command := range [][]string{{"sh", "-c", "exec helm-controller"}, {"bash", "-ec", "helm-controller"}, {"tini", "--", "helm-controller"}} {
		b := fixture.Bundle(t, onContainer(func(c *container) { c.Command = command }))
		p := refusal(t, b)

		assert.Contains(t, p.Message, "through a shell or a wrapper")
		assert.Equal(t, b.Deployments[0].At(containerPath+".command"), p.Position)
	}
}

func TestEveryProblemIsToldAtOnceAndOnceForAllShards(t *testing.T) {
	b := fixture.Bundle(t, withVolume("cache", claim("cache"), false), withArgs("--region=$(REGION)"))

	assert.Len(t, refusals(t, b, "shards: {count: 4}", "resources: {requests: {memory: 1Gi}}", "controllers: [{name: helm-controller}, {name: source-watcher}]"), 4)
}

func TestAFieldThatTheGoTypesLackIsRefused(t *testing.T) {
	text := strings.Replace(fixture.Text(t, "testdata/bundles/aio.yaml"), "hostNetwork: true", "hostQuantum: true", 1)
	b, err := bundle.Read("bundle.yaml", strings.NewReader(text))
	require.NoError(t, err)

	assert.Contains(t, refusal(t, b).Message, "hostQuantum")
}

func TestABundleCutShortAtAnyLineOfItsParentGivesNoOtherShard(t *testing.T) {
	p := fixture.Policy(t, oneShard)
	lines := strings.SplitAfter(fixture.Text(t, "testdata/bundles/aio.yaml"), "\n")
	for n := range len(lines) - 1 {
		b, err := bundle.Read("bundle.yaml", strings.NewReader(strings.Join(lines[:n], "")))
		if err == nil {
			_, err = shard.Build(b, p, p.Keys())
		}
		assert.ErrorAs(t, err, new(problem.List), "cut after line %d", n)
	}
}

func TestPoliciesThatCouldDoHarmNeverReachTheBuilder(t *testing.T) {
	for text, says := range map[string]string{
		"":                                  "the policy is empty",
		fixture.PolicyText("concurrent: 5"): "only count: 0 removes every shard",
		fixture.PolicyText(oneShard, "controllers: [{name: notification-controller}]"): strings.Join(flux.Names(), ", "),
	} {
		_, err := policy.Read("policy.yaml", strings.NewReader(text))
		assert.ErrorContains(t, err, says)
	}
}
