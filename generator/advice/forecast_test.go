package advice

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/placement"
)

func TestOnlyAnInstallThatPatchesHelmsPodRestartsItsActions(t *testing.T) {
	const helm, source = "controllers: [{name: helm-controller}]", "controllers: [{name: source-controller}]"
	stock := fixture.Path("testdata/bundles/stock.yaml")
	patched := fixture.Kustomize(t, fixture.WithParentPatches(t, stock, fixture.Policy(t, "shards: {count: 2}", helm)))
	release := &flux.Object{Ref: flux.Ref{Kind: "HelmRelease", Namespace: "team", Name: "db"}, Controller: flux.HelmController, InFlight: true, Stake: flux.HelmAction}
	for _, c := range []struct {
		name        string
		watch       *Watch
		controllers string
		want        []string
	}{
		{"stock", sharded(t), helm, []string{release.String()}},
		{"another pod", sharded(t), source, nil},
		{"another container", watchOf(t, []byte(fixture.Text(t, "testdata/bundles/aio.yaml"))), source, []string{release.String()}},
		{"patched already", watchOf(t, patched), helm, nil},
		{"sharded already", sharded(t, "shard0"), helm, nil},
	} {
		c.watch.Objects = []*flux.Object{release}
		forecast := c.watch.Forecast(placement.Layout{Policy: fixture.Policy(t, "shards: {count: 2}", c.controllers)})
		assert.Equal(t, c.want, forecast.Restarts, c.name)
	}
}
