package advice

import (
	"cmp"
	"slices"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

const (
	// requeueFlag is how long an object whose dependency is not Ready waits before it looks again.
	requeueFlag    = "--requeue-dependency"
	defaultRequeue = 30 * time.Second
)

// chain is an object that waits for a dependency, then that dependency, and so on to one that waits for none.
type chain []*flux.Object

// findChains returns the chain of each object that only time keeps waiting.
func findChains(objects []*flux.Object) (chains []chain) {
	byRef := map[flux.Ref]*flux.Object{}
	for _, o := range objects {
		byRef[o.Ref] = o
	}
	for _, o := range objects {
		if c := follow(o, byRef); len(c) > 1 {
			chains = append(chains, c)
		}
	}
	return chains
}

// follow returns nil if it comes to a cycle, or to an object that is missing, suspended or failing. No flag cures those.
func follow(o *flux.Object, byRef map[flux.Ref]*flux.Object) (c chain) {
	for o != nil && !o.Suspended && !slices.Contains(c, o) {
		c = append(c, o)
		if o.Waiting == "" {
			return c
		}
		if o.Waiting != fluxmeta.DependencyNotReadyReason || len(o.DependsOn) == 0 {
			break
		}
		unready := slices.IndexFunc(o.DependsOn, func(ref flux.Ref) bool { return byRef[ref] == nil || !byRef[ref].Ready })
		o = byRef[o.DependsOn[max(unready, 0)]]
	}
	return nil
}

// dependencies sums up the chains that end on a controller, or is nil if there are none.
func dependencies(c *health.Controller, all []chain) *Dependencies {
	own := slices.DeleteFunc(slices.Clone(all), func(links chain) bool { return !c.Serves(links[0]) })
	if len(own) == 0 {
		return nil
	}
	slices.SortStableFunc(own, func(a, b chain) int { return cmp.Compare(len(b), len(a)) })
	d := &Dependencies{RetrySeconds: requeue(c).Seconds()}
	waiting := map[flux.Ref]bool{}
	for _, links := range own {
		if waiting[links[0].Ref] { // it is part of a longer one
			continue
		}
		var names []string
		for i, o := range slices.Backward(links) {
			names = append(names, o.String())
			if i < len(links)-1 && c.Serves(o) {
				waiting[o.Ref] = true
			}
		}
		d.Chains = append(d.Chains, names)
	}
	d.Waiting = len(waiting)
	return d
}

func requeue(c *health.Controller) time.Duration {
	value, _ := flux.ArgsOf(c.Container).Get(requeueFlag)
	if interval, err := time.ParseDuration(flux.Expand(value, c.Container, c.Deployment.Namespace)); err == nil {
		return interval
	}
	return defaultRequeue
}
