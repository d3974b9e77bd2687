package shard

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

func (b *builder) inherited() *corev1.Container {
	return flux.Container(&b.parent.Spec.Template.Spec, b.controller.Name)
}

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

func (b *builder) warnOfLostGates() {
	c, path := b.main()
	parents := gatesOf(b.inherited())
	own := gatesOf(c)
	var lost, merged []string
	for _, gate := range sortedKeys(parents) {
		if _, decided := own[gate]; !decided {
			lost = append(lost, gate+"="+parents[gate])
			own[gate] = parents[gate]
		}
	}
	if len(lost) == 0 {
		return
	}
	for _, gate := range sortedKeys(own) {
		merged = append(merged, gate+"="+own[gate])
	}
	b.warn(item(path+".args", flux.GatesFlag), "replaces the parent's, and so loses "+strings.Join(lost, ", "),
		fmt.Sprintf(`to keep the rest, write "%s=%s" in that controller's args`, flux.GatesFlag, strings.Join(merged, ",")))
}

// gatesOf adds up every use of the flag, as the controllers do.
func gatesOf(c *corev1.Container) map[string]string {
	gates := map[string]string{}
	for _, flag := range flux.ArgsOf(c).Flags() {
		if flag.Name != flux.GatesFlag {
			continue
		}
		for pair := range strings.SplitSeq(flag.Value, ",") {
			if gate, value, found := strings.Cut(pair, "="); found {
				gates[strings.TrimSpace(gate)] = strings.TrimSpace(value)
			}
		}
	}
	return gates
}

// warnOfLostProxy finds a proxy that was set up with care, and so is probably
// needed. A denylist of the controller's or the shard's own is taken as meant.
func (b *builder) warnOfLostProxy() {
	c, path := b.main()
	parent := b.inherited()
	i := slices.IndexFunc(parent.Env, func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, "HTTPS_PROXY") && hasValue(v) })
	if i < 0 || b.controller.Outside || usesProxy(c) || !slices.ContainsFunc(parent.Env, bypassesAPI) || b.hasOwnDenylist() {
		return
	}
	b.problems.Warn(b.parent.At(item(path+".env", parent.Env[i].Name)),
		b.controller.Name+" shards lose the parent's proxy, which cloud KMS, remote bases and remote clusters may need",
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
