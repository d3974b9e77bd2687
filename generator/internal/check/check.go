// Package check gathers what status reports: a verdict on every controller and
// object, the tenants' loads, and what the last runs left behind.
package check

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/action"
	"github.com/flux-shardgen/shardgen/generator/internal/cluster"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/execute"
	"github.com/flux-shardgen/shardgen/generator/internal/observe"
	"github.com/flux-shardgen/shardgen/generator/internal/outcome"
	"github.com/flux-shardgen/shardgen/generator/internal/snapshot"
	"github.com/flux-shardgen/shardgen/generator/internal/tenancy"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/state"
)

// Findings are one check's.
type Findings struct {
	Report      health.Report
	State       *state.State
	Loads       tenancy.Tally
	LastSuccess time.Time
	Refused     string
}

type checker struct {
	Findings
	client   *cluster.Client
	observer *observe.Observer
	seen     *snapshot.Snapshot
	notes    outcome.Outcome
	keyLabel string
	// runActive: another run holds the Lease.
	runActive bool
}

// Pings say how a check asks the canaries, which is its only write.
type Pings struct {
	// Timeout is how long each may take to answer. With 0, none is asked.
	Timeout time.Duration
	// Earlier are those of an apply that went before. One that has just ended is not sent again.
	Earlier map[string]snapshot.Ping
}

// pingLife is how long the end of a ping speaks for a controller.
const pingLife = 15 * time.Second

// Run judges a cluster.
func Run(ctx context.Context, client *cluster.Client, log *slog.Logger, namespace, name string, pings Pings) (*Findings, error) {
	c := &checker{client: client, keyLabel: policy.DefaultKeyLabel}
	var err error
	// A state that cannot be opened stops applies, which is when a check matters most.
	if _, c.State, err = client.OpenState(ctx, namespace, name); err != nil {
		c.notes.Warn("%v", err)
		c.State = state.Empty()
	}
	scope := observe.Scope{NamespaceLabels: []string{c.State.Placement.TenantLabel}}
	if pings.Timeout > 0 {
		scope.Canaries = flux.Controllers
	}
	c.observer = observe.New(client, name, namespace, scope)
	c.seen = c.observer.Snapshot
	executor := execute.NewLive(ctx, client, c.observer, nil, nil, log)
	if err := executor.Do(ctx, &action.Observe{}); err != nil {
		return nil, err
	}
	for _, d := range c.seen.Shards() {
		c.keyLabel = cmp.Or(companion.KeyLabel(d.Deployment), c.keyLabel)
	}
	for name, ping := range pings.Earlier {
		if c.seen.Now.Sub(ping.Ended) < pingLife {
			c.seen.Pings[name] = ping
		}
	}
	if unasked := c.unasked(); pings.Timeout > 0 && len(unasked) > 0 {
		if err := executor.Do(ctx, &action.Ping{Controllers: unasked, Until: c.seen.Within(pings.Timeout)}); err != nil {
			return nil, err
		}
	}
	if err := c.readLastRuns(ctx); err != nil {
		return nil, err
	}
	if err := c.assess(ctx); err != nil {
		return nil, err
	}
	c.Report.Notes = slices.Concat(c.notes.Warnings, c.State.Placement.Notes)
	return &c.Findings, nil
}

// unasked returns the Ready controllers that are still to be pinged.
func (c *checker) unasked() []*snapshot.Watcher {
	controllers := c.seen.UnaskedParents()
	for _, d := range c.seen.Shards() {
		controllers = append(controllers, c.seen.Unasked(d.Name)...)
	}
	return controllers
}

// assess takes in the objects one at a time, so that its memory does not grow with a healthy fleet.
func (c *checker) assess(ctx context.Context) error {
	assessment := health.NewAssessment(c.controllers(ctx), c.keyLabel, time.Now())
	loads, links := c.newLoads(ctx), newLinks(c.keyLabel)
	var chartless []*snapshot.Object
	for _, controller := range flux.Controllers {
		for _, kind := range controller.Kinds {
			err := c.client.EachObject(ctx, snapshot.Query{Kind: kind}, func(o *snapshot.Object) {
				if o.Unreadable != "" {
					c.notes.Warn("%s cannot be read whole: %s", o.Ref(), o.Unreadable)
				}
				if awaitsChart(o) {
					chartless = append(chartless, o)
				} else {
					assessment.Add(o.Object)
				}
				loads.add(o)
				links.add(o, kind)
			})
			// Without the right to read CRDs, a kind whose controller runs nowhere is taken not to be installed.
			if err != nil && (!errors.Is(err, cluster.ErrMaybeAbsent) || len(c.seen.Watchers(controller.Name)) > 0) {
				return err
			}
		}
	}
	for _, o := range chartless {
		if source := o.Reads[0]; !links.has(source) {
			o.Observed, o.Waiting = true, source.String()+" does not exist"
		}
		assessment.Add(o.Object)
	}
	c.Report, c.Loads = *assessment.Report(), loads.tally
	for _, problem := range links.problems() {
		c.Report.Problems = append(c.Report.Problems, problem)
		c.Report.Objects[problem.Verdict] += len(problem.Objects)
	}
	return nil
}

// awaitsChart is true of a release that looks unobserved. If its HelmChart cannot be
// created, as with a typo in its source's namespace, helm-controller writes no status at all.
func awaitsChart(o *snapshot.Object) bool {
	hasTemplate := len(o.Reads) > 1 // its source, and the chart to be made of that
	return o.Kind == flux.HelmRelease.Kind && hasTemplate && !o.Observed && !o.Deleting
}
