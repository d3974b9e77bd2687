//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/flux-shardgen/shardgen/generator/advice"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// installer is one way to install Flux.
type installer struct {
	// deployment is the one that runs helm-controller.
	deployment string
	// limit is a template of the owner's own setting for a resource of that controller.
	limit string
	// install goes back to the defaults, with some changes on top, and waits for the new controllers.
	install func(l lab, changes ...advice.Advice)
}

func (i installer) limited(resource, limit string) advice.Advice {
	text := fmt.Sprintf(i.limit, resource, limit)
	return advice.Advice{Values: text, Patch: &types.Patch{Patch: text}}
}

func byKustomize(dir string) installer {
	return installer{
		deployment: flux.HelmController,
		limit: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: helm-controller, namespace: flux-system},
  spec: {template: {spec: {containers: [{name: manager, resources: {requests: {%s: %s}, limits: {%[1]s: %[2]s}}}]}}}}`,
		install: func(l lab, changes ...advice.Advice) { l.patchFlux(dir, patches(changes...)...) },
	}
}

func TestAdviceOnTheHelmChart(t *testing.T) {
	c, dir := connectInstallers(t)
	helm := func(c cluster, args ...string) string {
		return c.must(nil, filepath.Join(dir, "helm"), append(args, "flux", filepath.Join(dir, "flux2"), "--namespace="+namespace, "--no-hooks",
			"--set=imageAutomationController.create=false,imageReflectionController.create=false")...)
	}
	followValues(c, helm(c, "template"), installer{
		deployment: flux.HelmController,
		limit:      "helmController: {resources: {requests: {%s: %s}, limits: {%[1]s: %[2]s}}}",
		install: func(l lab, changes ...advice.Advice) {
			helm(l.cluster, append([]string{"upgrade", "--install", "--create-namespace", "--reset-values"}, l.valueFiles("yaml", "%s", changes)...)...)
		},
	})
}

func TestAdviceOnTimoni(t *testing.T) {
	c, dir := connectInstallers(t)
	timoni := func(c cluster, args ...string) string {
		return c.must(nil, filepath.Join(dir, "timoni"), append(args, "flux", filepath.Join(dir, "flux-aio"), "--namespace="+namespace)...)
	}
	followValues(c, timoni(c, "build"), installer{
		deployment: "flux",
		limit:      "controllers: helm: resources: {requests: %s: %q, limits: %[1]s: %[2]q}",
		install: func(l lab, changes ...advice.Advice) {
			timoni(l.cluster, append([]string{"apply"}, l.valueFiles("cue", "values: {\n%s\n}", changes)...)...)
		},
	})
}

func connectInstallers(t *testing.T) (c cluster, dir string) {
	if dir = os.Getenv("E2E_INSTALLERS"); dir == "" {
		t.Skip("it needs other installers: set E2E_INSTALLERS to a folder with helm, timoni, the chart flux2 and the module flux-aio")
	}
	return connectReal(t), dir
}

// valueFiles returns the flags that pass each change's values, the later over the earlier.
func (l lab) valueFiles(extension, wrapper string, changes []advice.Advice) (flags []string) {
	for _, change := range changes {
		name := "values." + extension
		flags = append(flags, "--values="+filepath.Join(fixture.Dir(l, map[string]string{name: fmt.Sprintf(wrapper, change.Values)}), name))
	}
	return flags
}

// followValues installs Flux, whose default manifests are given, and follows the cures that come as values.
func followValues(c cluster, manifests string, by installer) {
	c.loadImagesOf(filepath.Join(fixture.Dir(c, map[string]string{"flux.yaml": manifests}), "flux.yaml"))
	l := lab{c, c.serveCharts()}
	upgrade := by.install
	upgrade(l)
	l.awaitDeployments()
	teams := l.installTeams()
	by.install = func(l lab, changes ...advice.Advice) {
		upgrade(l, changes...)
		l.awaitDeployments()
		l.running(by.deployment)
		l.timeUpgrade(teams[0])
	}
	followCures(l, by, teams)
}

// followCures follows each cure that is a setting of the parent's, and measures again.
func followCures(l lab, by installer, teams []release) {
	defer by.install(l)
	only := func(action advice.Action) []string { return []string{by.deployment + ": " + string(action)} }

	l.scenario("too few workers", func(l lab) {
		before := l.adviseUnder(teams)
		require.Equal(l, only(advice.Workers), actions(before))
		assert.NotEmpty(l, curesOf(before)[0].Restarts)

		by.install(l, curesOf(before)...)
		l.assertCured(before, l.adviseUnder(teams), flux.HelmController)
	})

	l.scenario("short of CPU", func(l lab) {
		limit := by.limited("cpu", "25m")
		by.install(l, limit)
		before := l.adviseWhileAsking(teams)
		require.Equal(l, only(advice.CPU), actions(before))

		by.install(l, limit, curesOf(before)[0])
		l.assertCured(before, l.adviseWhileAsking(teams), flux.HelmController)
	})

	l.scenario("short of memory", func(l lab) {
		limit := by.limited("memory", "128Mi")
		by.install(l, limit)
		large := release{tenant: team(0), name: "large", values: "memory: 200"}
		l.create(large)
		l.await("a kill for memory", func() bool {
			return slices.ContainsFunc(l.podsOfDeployment(by.deployment)[0].Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
		})
		before := l.advise()
		require.Equal(l, only(advice.Memory), actions(before))
		require.False(l, l.read(large).isReady())

		by.install(l, limit, curesOf(before)[0])
		l.awaitReleases("to be Ready", object.isReady, large)
		assert.Empty(l, actions(l.advise()))
		l.remove(large)
		l.awaitReleases("to go", gone, large)
	})

	l.scenario("a chain of dependencies", func(l lab) {
		by.install(l)
		before, took := l.adviseUnderChain("team-before")
		require.Equal(l, only(advice.Requeue), actions(before))
		chain := strings.Join(finding(before, flux.HelmController).Dependencies.Chains[0], " ")
		assert.Equal(l, "link0 link1 link2 link3", strings.ReplaceAll(chain, "HelmRelease/team-before/", ""))

		by.install(l, curesOf(before)...)
		after, takes := l.adviseUnderChain("team-after")
		l.Logf("the chain took %s, and takes %s", took, takes)
		assert.Less(l, takes, took-30*time.Second, "the installs themselves take as long as before")
		assert.Empty(l, actions(after))
	})
}

// adviseUnderChain watches the install of releases that each depend on the one before.
func (l lab) adviseUnderChain(tenant string) (found advice.Report, took time.Duration) {
	links := release{tenant: tenant, name: "link", values: `slow: {"pre-install": "2s"}`}.copies(4)
	for i := range links[1:] {
		links[i+1].spec = fromCharts + ", dependsOn: [{name: " + links[i].name + "}]"
	}
	began := time.Now()
	l.create(links...)
	watch := l.launchAdvice()
	l.awaitReleases("to be Ready", object.isReady, links...)
	took = since(began)
	return watch(), took
}
