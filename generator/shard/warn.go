package shard

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// postBuildVariable does not match "$${", which is how Flux is told to leave one alone.
var postBuildVariable = regexp.MustCompile(`(?:^|[^$])(\$\{[A-Za-z_]\w*)[^}]*\}`)

// warnOfVariables only warns, since Flux would substitute them in what render prints.
func (b *builder) warnOfVariables(path string, c *corev1.Container) {
	const enough = 10 // one remedy serves them all
	found := 0
	check := func(at, text string) {
		if found == enough || !strings.Contains(text, "${") {
			return
		}
		if match := postBuildVariable.FindStringSubmatch(text); match != nil {
			found++
			b.warn(at, fmt.Sprintf("holds the variable %s}, which nothing has substituted", match[1]),
				"write the value, or pass --bundle cluster:Kustomization/NAMESPACE/NAME, which substitutes the bundle's variables")
		}
	}
	check(path+".image", c.Image)
	for _, v := range c.Env {
		check(item(path+".env", v.Name), v.Value)
	}
	if c.Name != b.container {
		return // a sidecar's command line may be a shell's
	}
	for _, flag := range flux.ArgsOf(c).Flags() {
		check(item(path+".args", flag.Name), flag.Value)
	}
	pod := b.pod()
	template := b.deployment.Spec.Template
	check("metadata.namespace", b.deployment.Namespace)
	check(podPath+".serviceAccountName", pod.ServiceAccountName)
	check(podPath+".priorityClassName", pod.PriorityClassName)
	for _, name := range sortedKeys(pod.NodeSelector) {
		check(podPath+".nodeSelector."+name, pod.NodeSelector[name])
	}
	for _, name := range sortedKeys(template.Labels) {
		check(podLabelsPath+name, template.Labels[name])
	}
	for _, name := range sortedKeys(template.Annotations) {
		check(podAnnotationsPath+name, template.Annotations[name])
	}
}

func (b *builder) warn(path, what, remedy string) {
	b.problems.Warn(b.origin(path), fmt.Sprintf("%s shards: %s %s", b.controller.Name, b.shorten(path), what), remedy)
}

// warnOfLostProxy finds a denied proxy that is probably needed: the controller
// fetches from outside, or the parent's NO_PROXY was set up with care. A
// denylist of the controller's or the shard's own is taken as meant.
func (b *builder) warnOfLostProxy() {
	c, path := b.main()
	parent := b.inherited()
	i := slices.IndexFunc(parent.Env, func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, "HTTPS_PROXY") && hasValue(v) })
	needed := b.controller.Outside || slices.ContainsFunc(parent.Env, bypassesAPI)
	if i < 0 || !needed || usesProxy(c) || b.hasOwnDenylist() {
		return
	}
	at := cmp.Or(b.settings.At("env.deny"), b.parent.At(item(path+".env", parent.Env[i].Name)))
	b.problems.Warn(at, b.controller.Name+" shards lose the parent's proxy, which they may need for sources, cloud KMS or remote clusters",
		"give that controller an env.deny of its own: without the proxy variables to keep them, or with them if they are not needed")
}

func (b *builder) hasOwnDenylist() bool {
	spec := b.policy.Spec
	return spec.Shards.Overrides[b.key].Env.Deny != nil || slices.ContainsFunc(spec.Controllers, func(c policy.Controller) bool {
		return c.Name == b.controller.Name && (c.Env.Deny != nil || c.Overrides[b.key].Env.Deny != nil)
	})
}

// bypassesAPI reports whether a NO_PROXY may hold the API server's address, which only the cluster knows.
func bypassesAPI(v corev1.EnvVar) bool {
	if !isNoProxy(v) {
		return false
	}
	return v.ValueFrom != nil || slices.ContainsFunc(strings.Split(v.Value, ","), func(entry string) bool {
		ip, err := netip.ParseAddr(flux.ParseAddress(strings.TrimSpace(entry)).Host)
		return err == nil && !ip.IsLoopback() || strings.Contains(entry, "$")
	})
}

func (b *builder) warnOfAnotherVersion() {
	c, path := b.main()
	own := flux.Version(c.Image)
	parents := flux.Version(b.inherited().Image)
	if own != parents {
		b.warn(path+".image", fmt.Sprintf("is at %s and the parent at %s, so apply would report version skew for ever", own, parents),
			"change the version in the bundle, for parent and shards together")
	}
}
