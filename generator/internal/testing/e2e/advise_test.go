//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// TestAdviceWithAdmission follows each piece of advice to the letter, and measures again.
func TestAdviceWithAdmission(t *testing.T) {
	l := newLab(t)
	l.servesAdmission()
	teams := l.installTeams()
	stock := fixture.Dir(t, map[string]string{"flux.yaml": l.file("bundle.yaml")})

	l.scenario("quiet", func(l lab) {
		found := l.advise()
		assert.Empty(l, found.Gaps)
		assert.Len(l, found.Controllers, 3)
		assert.Empty(l, actions(found))
	})

	followCures(l, byKustomize(stock), teams)

	flood := release{tenant: "team-noisy", name: "app"}.copies(9 * workers)
	l.scenario("a flood that more workers hold", func(l lab) {
		defer l.patchFlux(stock)
		small := flood[:3*workers]
		l.install(small...)
		behind := append(slices.Clone(small), teams[1])
		before := l.adviseUnder(behind)
		require.Equal(l, []string{"helm-controller: workers"}, actions(before))
		assert.Equal(l, flood[0].tenant, finding(before, flux.HelmController).Heaviest[0].Tenant)

		l.patchFlux(stock, patches(curesOf(before)...)...)
		l.assertCured(before, l.adviseUnder(behind), flux.HelmController)
	})

	l.scenario("a flood that they do not", func(l lab) {
		l.install(flood[3*workers:]...)
		l.upgradeSlowly(flood)
		defer l.awaitReleases("to be Ready", object.isReady, flood...)
		defer l.every(5*time.Second, func() { l.upgradeSlowly(flood) })()
		l.awaitReleases("to be in flight", inFlight, flood[0])
		asked := time.Now()
		l.patch(teams[1], upgrade(""))
		before := l.advise()
		require.False(l, l.read(teams[1]).isReady(), "the neighbour waits for longer than the watch")
		l.awaitReleases("to be Ready", object.isReady, teams[1])
		waited := since(asked)
		require.Equal(l, []string{"helm-controller: shard"}, actions(before))
		assert.Equal(l, flood[0].tenant, finding(before, flux.HelmController).Heaviest[0].Tenant)

		l.applyPolicy(before.Policy)
		assert.Equal(l, before.Forecast.Tenants[teams[1].tenant], l.read(teams[1]).key())
		cured := l.timeUpgrade(teams[1])
		l.Logf("a neighbour's upgrade took %s, and takes %s on shards", waited, cured)
		assert.Less(l, cured, waited/3)
	})

	l.scenario("an already sharded fleet", func(l lab) {
		l.applyPolicy(l.file("policy.yaml"))
		flood := flood[:3*workers]
		key := l.read(flood[0]).key()
		require.NotEmpty(l, key)
		shard := "helm-controller-" + key
		before := l.adviseUnder(flood)
		require.Equal(l, []string{shard + ": workers"}, actions(before))
		require.Empty(l, patches(curesOf(before)...))

		l.applyPolicy(l.withFields(l.file("policy.yaml"), finding(before, shard).Advice[0].Fields))
		l.assertCured(before, l.adviseUnder(flood), shard)
	})
}

// installTeams gives each of a few times more teams than workers a release.
func (l lab) installTeams() (teams []release) {
	for n := range 3 * workers {
		teams = append(teams, release{tenant: team(n), name: "app"})
	}
	l.install(teams...)
	return teams
}

// slowHook holds a worker, and takes little CPU.
const slowHook = `"pre-upgrade": "15s"`

func (l lab) file(name string) string {
	text, err := os.ReadFile(filepath.Join(l.dir, name))
	require.NoError(l, err)
	return string(text)
}

func (l lab) advise() advice.Report {
	l.Helper()
	return l.launchAdvice()()
}

// launchAdvice starts a watch, and a second one whose text it logs.
func (l lab) launchAdvice(flags ...string) (wait func() advice.Report) {
	args := append([]string{"advise", "--for=15s"}, flags...)
	finish := l.launch(args...)
	text := make(chan string, 1)
	go func() {
		out, _ := l.shardgen(args...)
		text <- out
	}()
	return func() (found advice.Report) {
		l.Helper()
		l.Log(<-text)
		require.Zero(l, finish(&found))
		return found
	}
}

// adviseUnder watches one slow upgrade of each release, and lets them all end.
func (l lab) adviseUnder(releases []release) advice.Report {
	l.Helper()
	began := time.Now()
	l.upgradeSlowly(releases)
	found := l.advise()
	l.awaitReleases("to be Ready", object.isReady, releases...)
	l.Logf("all %d releases were upgraded within %s", len(releases), since(began))
	return found
}

// adviseWhileAsking watches releases that are asked every few seconds to reconcile, which takes only CPU.
func (l lab) adviseWhileAsking(releases []release) (found advice.Report) {
	l.Helper()
	finish := l.launch("advise", "--for=20s")
	for range 7 { // for longer than the watch
		for _, r := range releases {
			l.patch(r, fmt.Sprintf(`{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`, time.Now()))
		}
		time.Sleep(4 * time.Second)
	}
	require.Zero(l, finish(&found))
	helm := finding(found, flux.HelmController)
	require.NotNil(l, helm.CPU.Used, found.Gaps)
	l.Logf("it uses %.3f of %.3f cores", *helm.CPU.Used, helm.CPU.Limit)
	return found
}

func (l lab) upgradeSlowly(releases []release) {
	for _, r := range releases {
		l.patch(r, upgrade(slowHook))
	}
}

func upgrade(hooks string) string {
	return fmt.Sprintf(`{"spec": {"values": {"changed": %q, "slow": {%s}}}}`, time.Now(), cmp.Or(hooks, `"pre-upgrade": null`))
}

func (l lab) timeUpgrade(r release) time.Duration {
	began := time.Now()
	l.patch(r, upgrade(""))
	l.awaitReleases("to be Ready", object.isReady, r)
	return since(began)
}

func (l lab) assertCured(before, after advice.Report, deployment string) {
	l.Helper()
	was := finding(before, deployment).Queue
	is := finding(after, deployment).Queue
	require.NotNil(l, is)
	l.Logf("the wait for a worker was %.1fs, and is %.1fs", was.WaitSeconds, is.WaitSeconds)
	assert.Less(l, is.WaitSeconds, was.WaitSeconds/3)
	assert.Empty(l, actions(after))
}

// finding returns the one for a Deployment or, in a pod with several, for a controller.
func finding(found advice.Report, name string) advice.Finding {
	return found.Controllers[slices.IndexFunc(found.Controllers, func(f advice.Finding) bool { return f.Deployment == name || f.Controller == name })]
}

func actions(found advice.Report) (all []string) {
	for _, f := range found.Controllers {
		for _, cure := range f.Advice {
			all = append(all, fmt.Sprintf("%s: %s", f.Deployment, cure.Action))
		}
	}
	return all
}

func curesOf(found advice.Report) (all []advice.Advice) {
	for _, f := range found.Controllers {
		all = append(all, f.Advice...)
	}
	return all
}

func patches(cures ...advice.Advice) (all []types.Patch) {
	for _, cure := range cures {
		if cure.Patch != nil {
			all = append(all, *cure.Patch)
		}
	}
	return all
}

// patchFlux has kustomize build a folder's flux.yaml with patches, and waits until the new controllers have caught up.
func (l lab) patchFlux(dir string, patches ...types.Patch) {
	l.Helper()
	text, err := yaml.Marshal(types.Kustomization{Resources: []string{"flux.yaml"}, Patches: patches})
	require.NoError(l, err)
	require.NoError(l, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), text, 0o600))
	l.must(fixture.Kustomize(l, dir), l.kubectlPath, "apply", "--server-side", "--force-conflicts", "--selector=app.kubernetes.io/component in (helm-controller,kustomize-controller)", "-f", "-")
	l.running(flux.KustomizeController)
	l.running(flux.HelmController)
	l.timeUpgrade(release{tenant: team(0), name: "app"})
}

func (l lab) applyPolicy(text string) {
	l.Helper()
	require.NoError(l, os.WriteFile(filepath.Join(l.dir, "policy.yaml"), []byte(text), 0o600))
	require.Zero(l, l.run("apply", "--settle=1s").code)
}

// withFields merges a controller's overrides into a policy, as its owner would.
func (l lab) withFields(text, fields string) string {
	var whole, part policy.Policy
	require.NoError(l, yaml.UnmarshalStrict([]byte(text), &whole))
	require.NoError(l, yaml.UnmarshalStrict([]byte(fields), &part))
	for i, c := range whole.Spec.Controllers {
		if changed, found := part.Controller(c.Name); found {
			whole.Spec.Controllers[i] = changed
		}
	}
	merged, err := yaml.Marshal(whole)
	require.NoError(l, err)
	return string(merged)
}
