package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/health"
)

func TestWhenAHungShardIsLeftAsItIs(t *testing.T) {
	const hung, sibling, source = "helm-controller-a", "helm-controller-b", "source-controller-a"
	for name, tt := range map[string]struct {
		silent, healed []string
		noPod          string
		last           time.Duration
		obstacle       string
	}{
		"it alone is silent":                    {last: time.Hour},
		"another controller's shard is too":     {silent: []string{source}, last: time.Hour},
		"every shard of its controller is":      {silent: []string{sibling}, last: time.Hour, obstacle: "every helm-controller shard is silent"},
		"it was healed a moment ago":            {last: time.Minute, obstacle: "has stopped working again"},
		"the last one to be healed is back":     {healed: []string{source}, last: time.Hour},
		"the last one to be healed has no pod":  {healed: []string{source}, noPod: source, last: time.Hour, obstacle: "has no ready pod"},
		"one that was not healed has none, too": {noPod: source, last: time.Hour},
	} {
		fleet := health.NewFleet("default", "flux-system")
		fleet.Deployments = []*health.Deployment{
			deployment(flux.HelmController, "a"), deployment(flux.HelmController, "b"), deployment(flux.SourceController, "a"),
		}
		for _, shard := range append(tt.silent, hung) {
			fleet.Pings[shard] = health.Ping{Verdict: health.Silent}
		}
		if tt.noPod != "" {
			fleet.Deployment(tt.noPod).Pod.Ready = false
		}
		require.True(t, isHung(fleet, fleet.Deployment(hung), now), name)
		obstacle := healingObstacle(fleet, fleet.Deployment(hung), tt.healed, ago(tt.last), now)
		assert.Contains(t, obstacle, tt.obstacle, name)
		assert.Equal(t, tt.obstacle == "", obstacle == "", name)
	}
}
