package shard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func (b *builder) buildFlags() {
	b.moveFlagsToArgs()
	b.watchKey()
	b.listenOnPodAddress()
	b.rewriteEvents()
	b.advertise()

	if n := b.settings.Concurrent; n != nil {
		b.setFlag(flux.ConcurrentFlag, fmt.Sprint(*n), "the policy sets it")
		b.because("concurrent")
	}
	// The policy may repeat a flag, so all its uses replace the parent's together.
	c, path := b.main()
	uses := map[string][]string{}
	for _, arg := range b.settings.Args {
		name, _, _ := strings.Cut(arg, "=")
		uses[name] = append(uses[name], arg)
	}
	if uses[flux.GatesFlag] != nil {
		uses[flux.GatesFlag] = []string{flux.GatesFlag + "=" + flux.MergeGates(c.Args, b.settings.Args)}
	}
	c.Args = flux.Args(c.Args).ReplaceAll(uses)
	for _, name := range sortedKeys(uses) {
		b.setByPolicy(item(path+".args", name), strings.Join(uses[name], " "), item("args", name))
	}
}

func (b *builder) setFlag(name, value, reason string) {
	c, path := b.main()
	c.Args = flux.Args(c.Args).Set(name, value)
	b.set(item(path+".args", name), value, reason)
}

func (b *builder) moveFlagsToArgs() {
	c, path := b.main()
	if first := slices.IndexFunc(c.Command, func(word string) bool { return strings.HasPrefix(word, "--") && word != "--" }); first > 0 {
		const reason = "flags move from command to args"
		for _, flag := range flux.Args(c.Command[first:]).Flags() {
			b.set(item(path+".args", flag.Name), flag.Value, reason)
		}
		c.Args = slices.Concat(c.Command[first:], c.Args)
		c.Command = c.Command[:first]
		b.set(path+".command", strings.Join(c.Command, " "), reason)
	}
}

func (b *builder) watchKey() {
	c, _ := b.main()
	watch, _ := flux.WatchOf(c, b.parent.Namespace) // the audit reports a broken selector
	b.setFlag(flux.SelectorFlag, watch.WithKeys(b.policy.Spec.Shards.KeyLabel, b.key), "a shard watches its own key")
	b.decisions[len(b.decisions)-1].Source = b.policy.At("spec.shards")
}

// listenOnPodAddress opens listeners that a host-network parent keeps to
// loopback. Off the host network, the kubelet's probes could not reach them.
func (b *builder) listenOnPodAddress() {
	c, _ := b.main()
	for _, flag := range []string{flux.HealthFlag, flux.MetricsFlag, flux.StorageFlag} {
		if address := flux.AddressOf(c, flag, b.parent.Namespace); address.Loopback() && b.parent.Spec.Template.Spec.HostNetwork {
			b.setFlag(flag, fmt.Sprintf(":%d", address.Port), "nothing reaches a pod's loopback")
		}
	}
}

func (b *builder) rewriteEvents() {
	c, path := b.main()
	switch {
	case !flux.AddressOf(c, flux.EventsFlag, b.parent.Namespace).Loopback():
	case b.peers.events != "":
		b.setFlag(flux.EventsFlag, b.peers.events, "notification-controller is reached through a Service")
	default:
		c.Args = flux.Args(c.Args).Replace(flux.EventsFlag)
		b.dropped(item(path+".args", flux.EventsFlag), "it points at loopback, and the parent runs no notification-controller")
	}
}
