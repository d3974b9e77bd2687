//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMoreMemory(t *testing.T) {
	l := newLab(t)
	l.converge(two, "resources: {limits: {memory: 200Mi}}", "maxMemory: 2Gi")
	heavy := release{tenant: "heavy", name: "app", key: "shard0", values: "memory: 300"}
	l.create(heavy)
	l.await(shard0+" to be killed", func() bool { return restartsOf(l.podsOfDeployment(shard0)[0]) >= 1 })

	for runs := 1; !l.read(heavy).isReady(); runs++ {
		require.LessOrEqual(l, runs, 3)
		l.run("apply", "--check")
		time.Sleep(30 * time.Second)
	}
	last := l.run("apply", "--check")
	assert.Zero(l, last.code)
	assert.False(l, last.Changed())
	assert.Contains(l, strings.Join(last.Check.Notes, "\n"), "its limit was raised")
}
