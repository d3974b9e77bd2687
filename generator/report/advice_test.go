package report_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func advised(t *testing.T, found *advice.Report, format report.Format) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, report.Advice(&out, format, false, found))
	return out.String()
}

func watched(cures ...advice.Advice) *advice.Report {
	return &advice.Report{Controllers: []advice.Finding{{
		Controller: "helm-controller", Namespace: "flux-system", Deployment: "flux", Advice: cures,
		Measurements: advice.Measurements{
			Queue:    &advice.Queue{Kind: "HelmRelease", WaitSeconds: 31, Queued: 9, Workers: 4, Busy: 3},
			CPU:      advice.Use{Used: new(0.25)},
			Memory:   advice.Use{Used: new(float64(512 << 20)), Limit: 1 << 30},
			Work:     &advice.Work{Objects: 20, InFlight: 4, Tenants: 3},
			Heaviest: []advice.Share{{Tenant: "team-a", Share: 0.9}, {Tenant: "team-b", Share: 0.1}},
		},
	}}}
}

func TestAdviceShowsEachFigureAgainstItsLimit(t *testing.T) {
	assert.Contains(t, advised(t, watched(), report.Text), `flux-system/flux (helm-controller): 20 objects of 3 tenants, 4 in flight
  Wait     31.0s for a worker, with up to 9 queued (HelmRelease)
  Workers  ███████████████░░░░░ 3.0 of 4 busy
  CPU      250m, with no limit
  Memory   ██████████░░░░░░░░░░ 512Mi of 1Gi
  Tenants  ██████████████████░░ 90% team-a
           ██░░░░░░░░░░░░░░░░░░ 10% team-b
`)
}

func TestAdviceNamesTheChainsThatWait(t *testing.T) {
	found := watched()
	found.Controllers[0].Dependencies = &advice.Dependencies{Waiting: 1, RetrySeconds: 30, Chains: [][]string{{"HelmRelease/a/db", "HelmRelease/a/web"}}}
	assert.Contains(t, advised(t, found, report.Text), `  Chains   1 object waited for dependsOn, and looked again every 30s
           HelmRelease/a/db > HelmRelease/a/web
`)
}

func TestOnlyAFluxThatWasReadWholeIsSaidNotToNeedShardgen(t *testing.T) {
	const unneeded = "does not need shardgen"
	found := watched()
	assert.Contains(t, advised(t, found, report.Text), unneeded)
	assert.NotContains(t, advised(t, watched(advice.Advice{Action: advice.Memory}), report.Text), unneeded)

	found.Controllers[0].Key = "shard0"
	assert.NotContains(t, advised(t, found, report.Text), unneeded)

	found.Controllers[0] = advice.Finding{}
	found.Gaps = []advice.Gap{{Cause: "no right", Remedy: "ask"}}
	text := advised(t, found, report.Text)
	assert.NotContains(t, text, unneeded)
	assert.Contains(t, text, "Not read: no right\n  Next: ask\n")
	assert.Contains(t, text, "  Workers  not read\n  CPU      not read\n  Memory   not read\n")
}

func TestThePatchInTheTextIsTheOneInTheJSON(t *testing.T) {
	target := &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: "Deployment"}, Name: "flux"}}
	found := watched(advice.Advice{Action: advice.Workers, Where: "Add this", Patch: &types.Patch{Target: target, Patch: "- op: add\n  path: /a\n"}})

	var decoded advice.Report
	require.NoError(t, json.Unmarshal([]byte(advised(t, found, report.JSON)), &decoded))
	assert.Equal(t, found, &decoded)

	_, rest, _ := strings.Cut(advised(t, found, report.Text), "Add this:\n\n")
	block, _, _ := strings.Cut(rest, "\n\n")
	var kustomization types.Kustomization
	require.NoError(t, yaml.UnmarshalStrict([]byte("patches:\n"+block+"\n"), &kustomization))
	assert.Equal(t, []types.Patch{*found.Controllers[0].Advice[0].Patch}, kustomization.Patches)
}

func TestAForecastSaysWhatMovesWhatStaysAndWhatItCosts(t *testing.T) {
	found := watched(advice.Advice{Action: advice.Shard})
	found.Policy = "kind: ShardPolicy\n"
	found.Forecast = &advice.Forecast{
		Loads:       []run.Load{{Key: "shard0", Objects: 9, Tenants: 1, Weights: map[string]int{"helm-controller": 900}, Heaviest: []run.TenantLoad{{Tenant: "team-a", Objects: 9}}}},
		Staying:     []state.Staying{{Reason: "it lands in kube-system", Objects: 2}},
		NewPods:     4,
		AddedMemory: 320 << 20,
		AddedLimit:  4 << 30,
		Restarts:    []string{"HelmRelease/team-a/db"},
	}
	text := advised(t, found, report.Text)
	for _, part := range []string{
		"\n  kind: ShardPolicy\n", "4 pods, with about 320Mi of memory at rest, and 4Gi at their limits", "team-a (9)",
		"2 objects: it lands in kube-system", "cancel 1 Helm action:\n  HelmRelease/team-a/db",
	} {
		assert.Contains(t, text, part)
	}
}

func TestTextFromTheClusterStaysTextInAdvice(t *testing.T) {
	const hostile = "x\x1b[2J\n::error::pwned"
	found := watched(advice.Advice{Action: advice.Shard, Reason: hostile, Fields: hostile})
	found.Controllers[0].Deployment = hostile
	found.Controllers[0].Heaviest[0].Tenant = hostile
	found.Gaps = []advice.Gap{{Cause: hostile, Remedy: "see https://me:hunter2@proxy.example"}}
	found.Forecast = &advice.Forecast{Restarts: []string{hostile}}

	text := advised(t, found, report.Text)
	assert.NotContains(t, text, "\x1b")
	assert.NotRegexp(t, `(?m)^\s*::`, text)
	assert.NotContains(t, text+advised(t, found, report.JSON), "hunter2")
}
