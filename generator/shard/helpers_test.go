package shard_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	// oneShard stands on line 5 of a policy, so the settings after it start on line 6.
	oneShard = "shards: {count: 1}"
	// withProxy is the default denylist without the proxy.
	withProxy = "env: {deny: [SOURCE_*_LOCALHOST, KUBERNETES_SERVICE_*]}"

	podPath       = "spec.template.spec"
	containerPath = podPath + ".containers[helm-controller]"
	apiAddress    = "10.96.0.1"
)

type (
	deployment = appsv1.Deployment
	podSpec    = corev1.PodSpec
	container  = corev1.Container
	envVar     = corev1.EnvVar
)

func onContainer(edit func(*container)) fixture.Edit {
	return func(_ *deployment, _ *podSpec, c *container) { edit(c) }
}

func onPod(edit func(*podSpec)) fixture.Edit {
	return func(_ *deployment, pod *podSpec, _ *container) { edit(pod) }
}

func onDeployment(edit func(*deployment)) fixture.Edit {
	return func(d *deployment, _ *podSpec, _ *container) { edit(d) }
}

func withEnv(vars ...envVar) fixture.Edit {
	return onContainer(func(c *container) { c.Env = append(c.Env, vars...) })
}

func withoutEnv(names ...string) fixture.Edit {
	return onContainer(func(c *container) {
		c.Env = slices.DeleteFunc(c.Env, func(v envVar) bool { return slices.Contains(names, v.Name) })
	})
}

func withArgs(args ...string) fixture.Edit {
	return onContainer(func(c *container) { c.Args = append(c.Args, args...) })
}

// withFlag sets a flag of any of the parent's controllers.
func withFlag(controller, name, value string) fixture.Edit {
	return onPod(func(pod *podSpec) {
		c := flux.Container(pod, controller)
		c.Args = flux.Args(c.Args).Set(name, value)
	})
}

func withVolume(name string, source corev1.VolumeSource, readOnly bool) fixture.Edit {
	return func(_ *deployment, pod *podSpec, c *container) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name, ReadOnly: readOnly})
	}
}

func withSidecar(c container) fixture.Edit {
	return onPod(func(pod *podSpec) { pod.Containers = append(pod.Containers, c) })
}

func withEnvFrom(_ *deployment, _ *podSpec, c *container) {
	c.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "cluster-env"}}}}
}

func claim(name string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

func fromConfigMap(key string) *corev1.EnvVarSource {
	return &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}, Key: key}}
}

func load(t *testing.T, path string) *bundle.Bundle {
	t.Helper()
	b, err := bundle.Load(path)
	require.NoError(t, err)
	return b
}

// patched is a bundle file whose parents kustomize has prepared for the policy.
func patched(t *testing.T, path string, p *policy.Policy) *bundle.Bundle {
	t.Helper()
	return load(t, fixture.WithParentPatches(t, path, p))
}

func build(t fixture.T, b *bundle.Bundle, p *policy.Policy) *shard.Fleet {
	t.Helper()
	fleet, err := shard.Build(b, p, p.Keys())
	require.NoError(t, err)
	return fleet
}

func fleetOf(t *testing.T, b *bundle.Bundle, spec ...string) *shard.Fleet {
	t.Helper()
	return build(t, b, fixture.Policy(t, spec...))
}

// shardOf returns the only shard of a policy with the given settings.
func shardOf(t *testing.T, b *bundle.Bundle, settings ...string) shard.Shard {
	t.Helper()
	fleet := fleetOf(t, b, append([]string{oneShard}, settings...)...)
	require.Len(t, fleet.Shards, 1)
	return fleet.Shards[0]
}

// refusals returns why a policy is refused, without the warnings.
func refusals(t *testing.T, b *bundle.Bundle, spec ...string) problem.List {
	t.Helper()
	p := fixture.Policy(t, spec...)
	fleet, err := shard.Build(b, p, p.Keys())
	var problems problem.List
	require.ErrorAs(t, err, &problems)
	assert.Nil(t, fleet)
	return slices.DeleteFunc(problems, func(p problem.Problem) bool { return p.Warning })
}

// refusal returns the only reason why one shard with the given settings is refused.
func refusal(t *testing.T, b *bundle.Bundle, settings ...string) problem.Problem {
	t.Helper()
	problems := refusals(t, b, append([]string{oneShard}, settings...)...)
	require.Len(t, problems, 1)
	return problems[0]
}

func podOf(s shard.Shard) *podSpec { return &s.Deployment.Spec.Template.Spec }

func controllerOf(s shard.Shard) *container { return flux.Container(podOf(s), s.Controller) }

func parentOf(t fixture.T, b *bundle.Bundle, controller string) (*deployment, *container) {
	t.Helper()
	parent, err := b.Parent(controller, "")
	require.NoError(t, err)
	return parent.Deployment, flux.Container(&parent.Spec.Template.Spec, controller)
}

func helmOf(t fixture.T, b *bundle.Bundle) *container {
	t.Helper()
	_, c := parentOf(t, b, flux.HelmController)
	return c
}

func flagOf(c *container, name string) string {
	value, _ := flux.ArgsOf(c).Get(name)
	return value
}

func envNames(c *container) []string {
	var names []string
	for _, v := range c.Env {
		names = append(names, v.Name)
	}
	return names
}

func decisionAt(t *testing.T, s shard.Shard, path string) shard.Decision {
	t.Helper()
	for _, d := range slices.Backward(s.Decisions) {
		if d.Path == path {
			return d
		}
	}
	require.Failf(t, "no decision", "%s is not among %v", path, s.Decisions)
	return shard.Decision{}
}

func policyLine(line int) problem.Position { return problem.Position{File: "policy.yaml", Line: line} }

var expansion = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// environment is what the kubelet would start a container with. The source
// stands for every ConfigMap and Secret that it reads.
func environment(c *container, source map[string]string) map[string]string {
	env := map[string]string{"KUBERNETES_SERVICE_HOST": apiAddress, "KUBERNETES_SERVICE_PORT": "443"}
	if len(c.EnvFrom) > 0 {
		maps.Copy(env, source)
	}
	for _, v := range c.Env {
		if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
			env[v.Name] = source[v.ValueFrom.ConfigMapKeyRef.Key]
			continue
		}
		env[v.Name] = expansion.ReplaceAllStringFunc(v.Value, func(match string) string {
			if value, set := env[strings.Trim(match, "$()")]; set {
				return value
			}
			return strings.Replace(match, "$$", "$", 1)
		})
	}
	return env
}
