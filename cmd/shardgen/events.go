package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
)

// tellFlux raises a run's events on the Kustomization that delivers shardgen, which is where Flux's users look.
func (a *app) tellFlux(ctx context.Context, o reporting, done report.Run, namespace string, in run.InCluster) {
	// A quiet run is news only if its check ends an incident.
	news := done.Eventful()
	a.send(ctx, "the Flux event", !news && done.Check != nil && in.CronJob != "", func(ctx context.Context) (err error) {
		news, err = a.cluster.FollowsFailure(ctx, in.Namespace)
		return err
	})
	if !news || cmp.Or(o.eventsAddr, o.eventsFor, in.CronJob) == "" {
		return
	}
	var delivery *kustomizev1.Kustomization
	a.send(ctx, "the Flux event", true, func(ctx context.Context) (err error) {
		if delivery, err = a.delivery(ctx, o.eventsFor, in); delivery == nil && err == nil && o.eventsAddr != "" {
			return errors.New("no Flux Kustomization delivers this run; pass --events-for")
		}
		return err
	})
	a.send(ctx, "the Flux event", delivery != nil, func(ctx context.Context) (err error) {
		if o.eventsAddr == "" && a.cluster != nil {
			o.eventsAddr, err = a.cluster.EventsAddress(ctx, namespace)
		}
		if o.eventsAddr == "" {
			return err
		}
		return done.Notify(ctx, httpClient(), o.eventsAddr, delivery)
	})
	reason := warningReason(done)
	a.send(ctx, "the Kustomization's Event", delivery != nil && a.cluster != nil && reason != "", func(ctx context.Context) error {
		return a.cluster.RecordWarning(ctx, delivery, reason, done.Summary())
	})
}

// warningReason names the worst that befell a run, or is "".
func warningReason(done report.Run) string {
	result := cmp.Or(done.Result, &run.Result{})
	switch {
	case exitCode(done.Err) == exitRefused:
		return "InputsRefused"
	case slices.ContainsFunc(result.Changes, func(c run.Change) bool { return c.Failure != "" }):
		return "RolloutFailed"
	case done.Err != nil && result.Held != nil:
		return "RolloutHeld"
	case done.Err != nil || done.CheckErr != nil:
		return "RunFailed"
	case done.Failed():
		return "ShardsUnhealthy"
	}
	return ""
}

// delivery returns the Kustomization that --events-for names, or else the one that applied the CronJob, or nil.
// With the API server out of reach it has only its name, which is all that an Alert needs.
func (a *app) delivery(ctx context.Context, id string, in run.InCluster) (*kustomizev1.Kustomization, error) {
	cluster, err := a.connect(ctx)
	if id == "" && err == nil {
		id, err = cluster.DeliveredBy(ctx, in)
	}
	if id == "" {
		return nil, err
	}
	delivery := &kustomizev1.Kustomization{}
	delivery.Namespace, delivery.Name, _ = strings.Cut(id, "/")
	if err == nil {
		cluster.ReadKustomization(ctx, delivery)
	}
	return delivery, err
}
