package shard

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

const (
	noProxyVar   = "NO_PROXY"
	apiHostValue = "$(" + apiHostVar + ")"
)

var proxyVars = []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"}

func isNoProxy(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, noProxyVar) }

// reachesAPIOnLoopback finds a parent that runs even behind a dead proxy, and
// so proves nothing about it.
func reachesAPIOnLoopback(pod *corev1.PodSpec, controller string) bool {
	c := flux.Container(pod, controller)
	if indexOfVar(c.Env, apiHostVar) >= 0 {
		return flux.ParseAddress(flux.Expand(apiHostValue, c, "")).Loopback()
	}
	// The installer of an all-in-one Flux may add the address to the live pod alone.
	isSibling := func(other corev1.Container) bool { return other.Name != c.Name && flux.Identify(&other) != "" }
	return pod.HostNetwork && slices.ContainsFunc(pod.Containers, isSibling)
}

// usesProxy reports whether a proxy is set, or could arrive through envFrom.
func usesProxy(c *corev1.Container) bool {
	return slices.ContainsFunc(spellings(proxyVars...), func(name string) bool {
		return len(c.EnvFrom) > 0 && indexOfVar(c.Env, name) < 0 ||
			slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, name) && hasValue(v) })
	})
}

// bypassProxy keeps the API server and Flux's own hosts away from a proxy that
// the policy lets through. Every spelling of NO_PROXY gets them, because
// programs differ in which they read.
func (b *builder) bypassProxy(path string, c *corev1.Container) {
	if !usesProxy(c) {
		return
	}
	b.inlineNoProxy(c, path)
	declareNoProxy(c)

	// An empty spelling is passed over for another. Once filled it no longer is.
	fallback := ""
	if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return isNoProxy(v) && v.Value != "" }); i >= 0 {
		fallback = c.Env[i].Value
	}
	for i, v := range c.Env {
		if !isNoProxy(v) {
			continue
		}
		if v.Value == "" {
			v.Value = fallback
		}
		c.Env[i].Value = withEntries(v.Value, b.directHosts())
		b.set(item(path+".env", v.Name), c.Env[i].Value, "the API server and Flux's own hosts must bypass the proxy")
	}

	// The kubelet expands only variables that stand earlier.
	host := indexOfVar(c.Env, apiHostVar)
	first := slices.IndexFunc(c.Env, isNoProxy)
	if host > first {
		moved := c.Env[host]
		c.Env = slices.Insert(slices.Delete(c.Env, host, host+1), first, moved)
		b.set(item(path+".env", apiHostVar), moved.Value, "it moves ahead of NO_PROXY, which refers to it")
	}
}

// declareNoProxy makes sure that no spelling of NO_PROXY is left to envFrom,
// where it could not be added to. One that it declares refers to what envFrom
// brings, and a reference to nothing stays as text that matches no host.
func declareNoProxy(c *corev1.Container) {
	if len(c.EnvFrom) == 0 {
		if !slices.ContainsFunc(c.Env, isNoProxy) {
			setVar(c, noProxyVar, "")
		}
		return
	}
	for _, name := range spellings(noProxyVar) {
		if indexOfVar(c.Env, name) < 0 {
			setVar(c, name, "$(NO_PROXY),$(no_proxy)")
		}
	}
}

// inlineNoProxy gives a NO_PROXY that comes from a ConfigMap or Secret a
// literal value, which can be added to.
func (b *builder) inlineNoProxy(c *corev1.Container, path string) {
	for i, v := range slices.Backward(c.Env) {
		if isNoProxy(v) && v.ValueFrom != nil {
			alias := v.Name + "_INHERITED"
			c.Env[i].Name = alias
			c.Env = slices.Insert(c.Env, i+1, corev1.EnvVar{Name: v.Name, Value: "$(" + alias + ")"})
			b.set(item(path+".env", alias), "", "holds the parent's "+v.Name+", so that more can be added to it")
		}
	}
}

// directHosts lists each host with and without its final dot: not every client
// takes the two for the same.
func (b *builder) directHosts() []string {
	c, _ := b.main()
	var dialled []string
	for _, server := range b.peers.artifacts {
		dialled = append(dialled, server.host)
	}
	hosts := []string{apiHostValue}
	// The suffix covers source shards, whose names must not enter this template.
	for _, host := range append(dialled, b.peers.suffix, flux.AddressOf(c, flux.EventsFlag, b.parent.Namespace).Host) {
		if !strings.Contains(host, ".") || strings.Contains(host, ".svc") || strings.HasSuffix(host, "."+b.parent.Namespace) {
			hosts = append(hosts, host, strings.TrimSuffix(host, "."))
		}
	}
	return hosts
}

func withEntries(list string, entries []string) string {
	all := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, entry := range entries {
		if entry != "" && !slices.Contains(all, entry) {
			all = append(all, entry)
		}
	}
	return strings.Join(all, ",")
}
