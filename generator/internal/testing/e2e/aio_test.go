//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTheRecipeForFluxAIO types that page, with every default.
func TestTheRecipeForFluxAIO(t *testing.T) {
	const page = "docs/flux-aio.md"
	c := connectReal(t)
	f := c.installAIO()
	c.addTeams(f, 4)
	parent := c.running("flux").UID

	c.step("one commit puts every team on a shard", func(c cluster) {
		script := strings.ReplaceAll(c.documented(page, "shardgen init"), "registry.example.com/shardgen:v1.0.0", shardgenImage)
		require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.Log(c.shell(f.repository, script)) }).exits)
		c.awaitApplied("shardgen", c.revision(f.repository))
		c.awaitApplied("shardgen-health", c.revision(f.repository))
		c.awaitSpread(f, 2)
		c.reconcileTeams()
		c.Log(c.shell(f.repository, "shardgen status"))
		assert.Equal(c, parent, c.running("flux").UID, "Flux does not restart")
	})
	c.step("the shards follow a change to the pod", func(c cluster) {
		c.kubectl("set", "env", "deployment/flux", "TZ=Europe/Oslo")
		c.await("the shards to follow", func() bool {
			zones := c.kubectl("get", "pods", "--selector=shardgen.dev/controller", `-o=jsonpath={..env[?(@.name=="TZ")].value}`)
			return strings.Count(zones, "Oslo") == 4
		})
		c.awaitDeployments()
	})
	c.step("leaving gives every team back", func(c cluster) {
		c.Log(c.shell(f.repository, c.documented(page, "shardgen uninstall")))
		c.await("all of shardgen to go", func() bool {
			const kinds = "deployments,services,cronjobs,configmaps,kustomizations,clusterroles"
			return !strings.Contains(c.kubectl("get", kinds, "-o=name"), "shard")
		})
		c.awaitTeams(f, "the keys to go", func(o object) bool { return o.key() == "" })
		c.reconcileTeams()
		c.assertNeverUpgraded(f)
	})
}
