package report_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/health"
	"github.com/flux-shardgen/shardgen/generator/reconcile"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func TestStatusNamesWhatIsBlockedAndCountsWhatStays(t *testing.T) {
	var out strings.Builder
	require.NoError(t, report.Status(&out, report.Text, false, &reconcile.Status{
		Report:  health.Report{Blocked: []health.Finding{{Kind: "HelmRelease", Namespace: "shop", Name: "web", Reason: "Suspended"}}},
		Staying: []state.Staying{{Reason: "it lands in kube-system", Objects: 2}},
	}))
	assert.Contains(t, out.String(), "Blocked: HelmRelease/shop/web: Suspended\n")
	assert.Contains(t, out.String(), "On the parent:\n  2 objects: it lands in kube-system\n")
}
