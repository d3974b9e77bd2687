//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestTheTutorial types its commands, and logs the output that it shows.
func TestTheTutorial(t *testing.T) {
	c := connectReal(t)
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	l := lab{c, f.charts}
	follow := func(command, after string) string {
		script := strings.ReplaceAll(c.documented("docs/tutorial.md", command), "registry.example.com/shardgen:v1.0.0", shardgenImage)
		out := c.shell(f.repository, strings.TrimSpace(script)+after)
		c.Log(script + out)
		return out
	}

	builds := l.slowBuilds(6 * workers)
	c.kubectl("annotate", "kustomizations", "--all", "reconcile.fluxcd.io/requestedAt=tutorial")
	assert.Contains(c, follow("shardgen advise", ""), "shardgen bootstrap")
	c.kubectl(append([]string{"delete", "kustomizations"}, builds...)...)

	require.Equal(c, []int32{0}, c.upgradeAfter(func() { follow("shardgen bootstrap", "") }).exits)
	c.nextRun()
	assert.Regexp(c, shard0+" .* healthy, open", follow("shardgen status", ""))

	c.nextRun() // so that the next is most of a minute away
	assert.NotContains(c, follow("--replicas=0", ""), "False")
	assert.Contains(c, follow("shardgen status", " && exit 1 || test $? = 5"), "unserved")
	assert.Equal(c, []int32{0}, c.nextRun().exits)
	assert.Contains(c, follow("DriftRepaired", ""), shard0)

	follow("git revert", "")
	c.await("the shards to go", func() bool { return !c.hasShards() })
	c.reconcileTeams()
	c.assertNeverUpgraded(f)
}
