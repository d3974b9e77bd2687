package compat

import (
	"bytes"
	"compress/gzip"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/report"
	"github.com/flux-shardgen/shardgen/generator/shard"
	"github.com/flux-shardgen/shardgen/generator/state"
)

func releasedPolicy(t *testing.T, name string) *policy.Policy {
	t.Helper()
	p, err := policy.Load(filepath.Join("testdata", "policies", name+".yaml"))
	require.NoError(t, err)
	return p
}

func TestTheReleasedPoliciesOpenWhole(t *testing.T) {
	var lines []string
	for _, name := range []string{"cozystack", "default", "full", "node-pool", "proxy", "stock-flux"} {
		lines = append(lines, leavesOf(t, name, releasedPolicy(t, name))...)
	}
	assertKept(t, "policies.txt", lines)
	assertKept(t, "policies-be6765c.txt", leavesOf(t, "tenants", releasedPolicy(t, "tenants")))
}

func TestTheReleasedPoliciesGiveTheSameShards(t *testing.T) {
	for name, install := range map[string]string{"cozystack": "aio", "default": "aio", "node-pool": "aio", "proxy": "aio", "stock-flux": "stock"} {
		t.Run(name, func(t *testing.T) {
			p := releasedPolicy(t, name)
			if p.Spec.Placement != nil {
				p.Spec.Placement.Intake = "" // its key now has a shard of its own
			}
			b, err := bundle.Load(fixture.WithParentPatches(t, filepath.Join("testdata", "bundles", install+".yaml"), p))
			require.NoError(t, err)
			fleet, err := shard.Build(b, p, p.Keys())
			require.NoError(t, err)
			var out strings.Builder
			require.NoError(t, report.Manifests(&out, report.YAML, fleet.Objects()))
			// The liveness probe's grace period is a default that has changed.
			today := strings.ReplaceAll(out.String(), "\n          terminationGracePeriodSeconds: 10\n", "\n")
			before := strings.Replace(released(t, filepath.Join("rendered", name+".yaml"), today), " in (shard0,tenants)", "=shard0", 1)
			assert.Equal(t, before, today, "a changed spec restarts every shard")
		})
	}
}

// migrated matches what format 2 has in another form. The tests of package state check that form.
var migrated = regexp.MustCompile(`^(format|inventory)\b|\.(new|restoring|previous|intake|tenantLabel|evacuated)\b| in \(`)

func TestTheReleasedStatesOpenWhole(t *testing.T) {
	for release, file := range map[string]string{"97ca23c": "format-1.yaml", "be6765c": "format-1-tenants.yaml"} {
		var stored, again corev1.ConfigMap
		require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Text(t, "testdata/state/"+file)), &stored))
		opened, err := state.Decode(&stored)
		require.NoError(t, err)
		require.NoError(t, opened.Encode(&again))
		assert.Subset(t, contentOf(t, &again), slices.DeleteFunc(contentOf(t, &stored), migrated.MatchString), release)
		for _, entry := range regexp.MustCompile(`\{"id".*?\}`).FindAllString(stored.Data["inventory"], -1) {
			assert.Contains(t, again.Data["inventory"], entry, release)
		}
	}
}

func contentOf(t *testing.T, stored *corev1.ConfigMap) (lines []string) {
	t.Helper()
	for key, packed := range stored.BinaryData {
		unzipped, err := gzip.NewReader(bytes.NewReader(packed))
		require.NoError(t, err)
		text, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		lines = append(lines, leaves(t, key, text)...)
	}
	for key, text := range stored.Data {
		lines = append(lines, leaves(t, key, []byte(text))...)
	}
	return lines
}
