package shard_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// saved writes the edited all-in-one parent to a file.
func saved(t *testing.T, edits ...fixture.Edit) string {
	t.Helper()
	text, err := yaml.Marshal(fixture.Bundle(t, edits...).Deployments[0].Deployment)
	require.NoError(t, err)
	return filepath.Join(fixture.Dir(t, map[string]string{"flux.yaml": string(text)}), "flux.yaml")
}

func TestAParentPatchAddsTheSelectorAndTheProbesAlone(t *testing.T) {
	p := fixture.Policy(t, oneShard, "probes: {startup: {budget: 8m}}", sourcesToo)
	before := load(t, stockPath)
	after := patched(t, stockPath, p)

	for _, s := range build(t, after, p).Shards {
		_, c := parentOf(t, before, s.Controller)
		c.Args = append(c.Args, parentSelector)
		c.StartupProbe = controllerOf(s).StartupProbe
		c.LivenessProbe.TerminationGracePeriodSeconds = new(int64(10))
		assert.EqualValues(t, 480, budgetOf(c.StartupProbe))
	}
	for _, name := range flux.Names() {
		want, _ := parentOf(t, before, name)
		got, _ := parentOf(t, after, name)
		assert.Equal(t, want, got)
	}
}

func TestAParentPatchKeepsTheRestOfTheSelector(t *testing.T) {
	p := fixture.Policy(t, "shards: {count: 2, keyLabel: lane}")
	for want, edit := range map[string]fixture.Edit{
		"!lane":        onlyArgs(),
		"team=a,!lane": onlyArgs("--watch-label-selector", "team=a"),
	} {
		b := patched(t, saved(t, edit), p)
		assert.Equal(t, want, flagOf(helmOf(t, b), flux.SelectorFlag))
		assertApart(t, b, build(t, b, p))
	}
}

func TestAParentPatchFailsTheBuildIfAnUpgradeReordersTheContainers(t *testing.T) {
	dir := fixture.WithParentPatches(t, saved(t), fixture.Policy(t, oneShard))
	upgraded := saved(t, onPod(func(pod *podSpec) { slices.Reverse(pod.Containers[:2]) }))
	require.NoError(t, os.Rename(upgraded, filepath.Join(dir, "flux.yaml")))

	_, err := bundle.Load(dir)
	assert.ErrorContains(t, err, "test")
}

func TestParentPatchesTellEveryProblemAtOnce(t *testing.T) {
	b := fixture.Bundle(t, withFlag(flux.HelmController, flux.SelectorFlag, "a in ("))
	_, err := shard.ParentPatches(b, fixture.Policy(t, oneShard, "controllers: [{name: source-watcher}, {name: helm-controller}]"))

	var problems problem.List
	require.ErrorAs(t, err, &problems)
	assert.Len(t, problems, 2)
}

func TestOnlyThePolicysKeyLabelTellsAShardFromAParent(t *testing.T) {
	helm := func(name, selector string) *deployment {
		d := fixture.Bundle(t, onlyArgs(flux.SelectorFlag+"="+selector)).Deployments[0].Deployment
		d.Name = name
		d.Spec.Template.Spec.Containers = d.Spec.Template.Spec.Containers[1:2]
		return d
	}
	const region = "example.com/shard-region=eu"
	for _, label := range []string{"sharding.fluxcd.io/key", "lane"} {
		p := fixture.Policy(t, "shards: {count: 1, keyLabel: "+label+"}")
		byHand := helm("by-hand", label+"=blue")

		s := build(t, fixture.BundleOf(t, byHand, helm("eu", region+",!"+label)), p).Shards[0]
		assert.Equal(t, "eu", s.Parent)
		assert.Equal(t, region+","+label+"=shard0", flagOf(controllerOf(s), flux.SelectorFlag))

		patches, err := shard.ParentPatches(fixture.BundleOf(t, byHand, helm("eu", region)), p)
		require.NoError(t, err)
		require.Len(t, patches, 1)
		assert.Equal(t, "eu", patches[0].Target.Name)
		assert.Contains(t, patches[0].Patch, region+",!"+label)
	}
}
