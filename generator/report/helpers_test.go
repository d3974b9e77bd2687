package report_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const (
	password  = "hunter2"
	secretURL = "http://flux:" + password + "@proxy.example:3128"
)

var now = time.Date(2026, time.March, 9, 12, 0, 0, 0, time.UTC)

func revision(t *testing.T, spec ...string) reconcile.Revision {
	t.Helper()
	p := fixture.Policy(t, spec...)
	fleet, err := shard.Build(fixture.Bundle(t), p, p.Keys())
	require.NoError(t, err)
	return reconcile.Revision{Policy: p, Fleet: fleet}
}

func written(t *testing.T, run report.Run, format report.Format) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run.Write(&out, format, false))
	return out.String()
}

func shown(t *testing.T, status *reconcile.Status, format report.Format, colour bool) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, report.Status(&out, format, colour, status))
	return out.String()
}

func created(key string) run.Change {
	return run.Change{Kind: "Deployment", Namespace: "flux-system", Name: "helm-controller-" + key, Key: key, Action: run.Created}
}

// moves returns one move for each of n tenants.
func moves(n int) []run.Move {
	var all []run.Move
	for i := range n {
		tenant := fmt.Sprint("tenant-", i)
		all = append(all, run.Move{Kind: "HelmRelease", Namespace: tenant, Name: "web", Tenant: tenant, From: "tenants", To: "shard1", Reason: "placed"})
	}
	return all
}

// outage is a cluster whose shard1 is down under n releases.
func outage(n int) *reconcile.Status {
	row := func(name, key string, objects int, verdict health.Verdict) health.Row {
		return health.Row{Name: name, Namespace: "flux-system", Controller: "helm-controller", Key: key, Version: "v1.5.0", Ready: verdict != health.Down, Objects: objects, Verdict: verdict}
	}
	down := health.Problem{Verdict: health.Down, Subject: "Deployment/flux-system/helm-controller-shard1", Cause: "has no ready pod: OOMKilled", NextStep: "describe it"}
	for i := range n {
		down.Objects = append(down.Objects, health.Finding{Kind: "HelmRelease", Namespace: fmt.Sprint("tenant-", i), Name: "web"})
	}
	return &reconcile.Status{Policy: "default", Namespace: "flux-system", Report: health.Report{
		Shards:   []health.Row{row("helm-controller-shard0", "shard0", 3, health.Healthy), row("helm-controller-shard1", "shard1", n, health.Down)},
		Others:   []health.Row{row("flux", "", 0, health.Healthy)},
		Objects:  map[health.Verdict]int{health.Healthy: 3, health.Unserved: n},
		Problems: []health.Problem{down},
	}}
}
