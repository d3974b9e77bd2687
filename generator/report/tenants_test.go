package report_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/run"
	"github.com/flux-shardgen/shardgen/generator/state"
)

var loads = []run.Load{
	{Key: "shard0", Objects: 40, Tenants: 7, Weights: map[string]int{"helm-controller": 4000}, Heaviest: []run.TenantLoad{{Tenant: "team-a", Objects: 25}, {Tenant: "team-b", Objects: 5}}},
	{Key: "shard1", Objects: 10, Tenants: 1, Weights: map[string]int{"helm-controller": 1000}, Heaviest: []run.TenantLoad{{Tenant: "team-c", Objects: 10}}},
	{Key: "shard2"},
}

const loadsAsText = `
KEY      LOAD                   OBJECTS   TENANTS   HEAVIEST
shard0   ████████████████████   40        7         team-a (25), team-b (5)
shard1   █████░░░░░░░░░░░░░░░   10        1         team-c (10)
shard2   ░░░░░░░░░░░░░░░░░░░░   0         0         -
`

func tenantPreview() report.Run {
	move := func(kind, name, from, to, reason string) run.Move {
		return run.Move{Kind: kind, Namespace: "team-a", Name: name, Tenant: "team-a", From: from, To: to, Reason: reason}
	}
	return report.Run{Result: &run.Result{
		DryRun: true, Loads: loads,
		Moves: []run.Move{
			move("Kustomization", "apps", "", "shard0", "placed"),
			move("HelmRelease", "web", "", "shard0", "placed"),
			move("HelmRelease", "db", "shard1", "", "handed back"),
		},
		Left: []run.Move{
			move("GitRepository", "a", "", "shard0", "suspended"),
			move("Bucket", "b", "", "shard0", "suspended"),
		},
	}}
}

func TestStatusShowsEachKeysLoadAndWhyATenantIsUnplaced(t *testing.T) {
	status := outage(0)
	status.Loads = loads
	status.Unplaced = []state.Unplaced{{Tenant: "team-a", Key: "shard0", Objects: 2, Reason: "HelmRelease/team-a/web: in flight"}}

	text := shown(t, status, report.Text, false)
	assert.Contains(t, text, loadsAsText)
	assert.Contains(t, text, "\nUnplaced: team-a: 2 objects not on shard0: HelmRelease/team-a/web: in flight\n")
}

func TestAPreviewShowsMovesOfAnyKindAndTheLoadsAfterThem(t *testing.T) {
	assert.Equal(t, `move team-a: 2 objects from the parent to shard0 (placed)
move team-a: 1 release from shard1 to the parent (handed back)
left GitRepository/team-a/a and 1 more of team-a on the parent: suspended
`+loadsAsText+"Nothing was written.\n", written(t, tenantPreview(), report.Text))
}

func TestACommentShowsTenantsToo(t *testing.T) {
	text := written(t, tenantPreview(), report.Markdown)

	assert.Contains(t, text, "- **Moved:** team-a\\: 2 objects from the parent to shard0 (placed)\n")
	assert.Contains(t, text, "- **May not move yet:** 2 objects\n  - GitRepository/team-a/a and 1 more of team-a on the parent\\: suspended\n")
	assert.Contains(t, text, "\n| `shard1` | █████░░░░░░░░░░░░░░░ | 10 | 1 | `team-c` (10) |\n")
}

func TestTheMetricsOfReleasesCountNoOtherKind(t *testing.T) {
	assert.Subset(t, series(t, metricsFile(t), tenantPreview(), now), map[string]float64{"releases_moved{}": 2, "releases_left{}": 0})
}

func TestTheBarsShowEachControllersWeightAndNotItsObjects(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report.Status(&out, report.Text, false, &reconcile.Status{Loads: []run.Load{
		{Key: "shard0", Objects: 1, Tenants: 1, Weights: map[string]int{"helm-controller": 8000}},
		{Key: "shard1", Objects: 30, Tenants: 1, Weights: map[string]int{"helm-controller": 2000, "kustomize-controller": 1000}},
	}}))
	assert.Contains(t, out.String(), `
KEY      HELM                   KUSTOMIZE              OBJECTS   TENANTS   HEAVIEST
shard0   ████████████████████   ░░░░░░░░░░░░░░░░░░░░   1         1         -
shard1   █████░░░░░░░░░░░░░░░   ████████████████████   30        1         -
`)
}
