//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
)

// The version is that of stockBundle, whose images the node has.
const instanceFields = `
      distribution: {version: 2.8.8, registry: ghcr.io/fluxcd}
      cluster: {size: small, networkPolicy: true}
      sync: {kind: GitRepository, url: %q, ref: refs/heads/main, path: clusters/production, interval: 5s}
      kustomize:
        patches:
          - target: {kind: Deployment}
            patch: |
              - {op: add, path: /spec/template/spec/nodeSelector/pool, value: platform}
`

const bareInstance = `apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:`

// Its upgrade restarts the helm-controller that makes it.
const instanceRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: core, namespace: flux-system}
spec:
  interval: 10m
  chart: {spec: {chart: charts/flux-instance, sourceRef: {kind: GitRepository, name: flux-system}}}
  values:
    instance:`

// The instance is away from the root, so only its labels say what must stay on the parent. The quota needs CPU limits.
const deliversInstance = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: platform, namespace: flux-system}
spec: {interval: 10m, path: ./platform, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: cpu, namespace: flux-system}
spec: {hard: {limits.cpu: "100"}}
`

// startOperator runs flux-operator beside the suite, from the checkout in E2E_OPERATOR, as its "make run" does.
func (c cluster) startOperator(f *fleet, instance string) {
	checkout := os.Getenv("E2E_OPERATOR")
	c.kubectl("apply", "--server-side", "-f", filepath.Join(checkout, "config/crd/bases"))
	c.kubectl("wait", "crd", "--all", "--for=condition=Established")
	c.kubectl("label", "nodes", "--all", "pool=platform")
	// Without the list of digests, it names the images by their tags.
	storage := c.TempDir()
	require.NoError(c, os.Symlink(filepath.Join(checkout, "config/data/flux"), filepath.Join(storage, "flux")))
	operator := exec.CommandContext(c.Context(), filepath.Join(checkout, "bin/flux-operator"), "--enable-leader-election=false", "--storage-path="+storage)
	operator.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	require.NoError(c, operator.Start())
	c.Cleanup(func() { _ = operator.Wait() })

	c.write(f.repository, "platform/flux.yaml", instance+fmt.Sprintf(instanceFields, f.url))
	c.write(f.repository, clusterDir+"/platform.yaml", deliversInstance)
}

func connectOperator(t *testing.T) cluster {
	if os.Getenv("E2E_OPERATOR") == "" {
		t.Skip("it needs flux-operator: set E2E_OPERATOR to a checkout of it, with bin/flux-operator built")
	}
	return connectReal(t)
}

func (c cluster) parentsHaveSelector() bool {
	args := c.kubectl("get", "deployments", "kustomize-controller", "helm-controller", "--output=jsonpath={..args}")
	return strings.Count(args, "--watch-label-selector=!"+keyLabel) == 2
}

func TestBootstrapOnFluxOperator(t *testing.T) {
	c := connectOperator(t)
	c.loadFlux(stockBundle)
	f := c.newFleet()
	f.policyFile = clusterDir + "/shardgen/overlay/policy.yaml"
	c.shell(f.repository, "rm -r "+clusterDir+"/flux-system")
	c.write(f.repository, "charts/flux-instance/Chart.yaml", "{apiVersion: v2, name: flux-instance, version: 1.0.0}")
	c.write(f.repository, "charts/flux-instance/templates/instance.yaml", bareInstance+" {{ toJson .Values.instance }}")
	c.startOperator(f, instanceRelease)
	c.push(f.repository)
	c.kubectl("create", "namespace", namespace)
	c.apply(fmt.Appendf(nil, bareInstance+instanceFields, f.url))
	c.kubectl("wait", "fluxinstance/flux", "--for=condition=Ready", "--timeout="+patience.String())
	c.addTeams(f, 4)
	release := func() object { return c.object(helmReleases, namespace, "core") }
	c.await("the instance's release", func() bool { return release().isReady() })

	c.step("one commit puts every team on a shard", func(c cluster) {
		c.Log(c.shell(f.repository, "shardgen bootstrap "+clusterDir+" --image "+shardgenImage))
		c.shortenGates(f)
		began := time.Now()
		require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
		c.awaitSpread(f, 2)
		c.Log("the teams are spread after", since(began))
		assert.True(c, c.parentsHaveSelector())
		c.await("the instance's release", func() bool { return release().isReady() })
		c.Log(c.kubectl("get", "events", "--field-selector=involvedObject.name=core"))
		assert.Empty(c, release().key()+c.object(kustomizations, namespace, "platform").key(), "they deliver the FluxInstance")
		assert.Equal(c, "platform", get[batchv1.Job](c, upgradeJob).Spec.Template.Spec.NodeSelector["pool"])
	})
	c.step("a revert takes it all out", func(c cluster) {
		began := time.Now()
		c.shell(f.repository, "git revert --no-edit HEAD && git push")
		c.await("the shards to go", func() bool { return c.kubectl("get", "deployments", "-o=name", "--selector="+managed) == "" })
		c.await("the selector to go", func() bool { return !c.parentsHaveSelector() })
		c.awaitDeployments()
		c.reconcileTeams()
		c.Log("the parents have served every team after", since(began))
		c.await("the instance's release", func() bool { return release().isReady() })
		assert.False(c, c.parentsHaveSelector())
		assert.NotContains(c, c.kubectl("get", "secrets", "--all-namespaces", "--selector=owner=helm,name!=core", "-o=name"), ".v2")
	})
}

func TestAMoveToFluxOperator(t *testing.T) {
	c := connectOperator(t)
	f := c.bootstrapStock("")
	c.addTeams(f, 4)
	bootstrap := "shardgen bootstrap " + clusterDir + " --image " + shardgenImage
	c.shell(f.repository, bootstrap)
	c.shortenGates(f)
	require.Equal(c, []int32{0}, c.upgradeAfter(func() { c.push(f.repository) }).exits)
	c.awaitSpread(f, 2)
	keys := keysOf(c.teamObjects())
	shard := get[appsv1.Deployment](c, shard0).UID
	anchor := c.kubectl("get", "clusterrole/shardgen-default-anchor", "--output=jsonpath={.metadata.uid}")

	c.startOperator(f, bareInstance)
	c.Log(c.shell(f.repository, bootstrap))
	c.push(f.repository)
	c.await("the operator to take over", func() bool {
		require.True(c, c.parentsHaveSelector())
		return c.kubectl("get", "fluxinstances", "--output=jsonpath={..status.lastAppliedRevision}") != ""
	})
	c.shell(f.repository, "git rm -r "+clusterDir+"/flux-system")
	c.awaitApplied("flux-system", c.push(f.repository))
	c.await("the shards to follow the new parents", func() bool {
		return get[appsv1.Deployment](c, shard0).Spec.Template.Spec.NodeSelector["pool"] == "platform"
	})
	c.awaitDeployments()
	c.reconcileTeams()

	assert.True(c, c.parentsHaveSelector())
	assert.Equal(c, anchor, c.kubectl("get", "clusterrole/shardgen-default-anchor", "--output=jsonpath={.metadata.uid}"))
	assert.Equal(c, shard, get[appsv1.Deployment](c, shard0).UID)
	assert.Equal(c, keys, keysOf(c.teamObjects()))

	// So it goes when the instance is written with no thought of shardgen.
	c.shell(f.repository, "sed -i '/# added by shardgen/d' platform/flux.yaml")
	c.push(f.repository)
	c.await("the selector to go", func() bool { return !c.parentsHaveSelector() })
	began := time.Now()
	c.await("the shards to stop", func() bool { return len(c.podsOfDeployment(shard0))+len(c.podsOfDeployment(shard1)) == 0 })
	c.Log("the shards stopped after", since(began))
	c.reconcileTeams()
	c.assertNeverUpgraded(f)
}

func TestAdviceOnFluxOperator(t *testing.T) {
	c := connectOperator(t)
	c.loadFlux(stockBundle)
	f := c.newFleet()
	c.shell(f.repository, "rm -r "+clusterDir+"/flux-system")
	c.startOperator(f, bareInstance)
	c.push(f.repository)
	c.kubectl("create", "namespace", namespace)
	c.apply(fmt.Appendf(nil, bareInstance+instanceFields, f.url))
	c.kubectl("wait", "fluxinstance/flux", "--for=condition=Ready", "--timeout="+patience.String())
	l := lab{c, f.charts}
	teams := l.installTeams()

	before := l.adviseUnder(teams)
	require.Equal(c, []string{"helm-controller: workers"}, actions(before))
	require.Contains(c, finding(before, "helm-controller").Advice[0].Where, "spec.kustomize.patches in FluxInstance/flux-system/flux")
	patch, err := json.Marshal(patches(curesOf(before)...)[0])
	require.NoError(c, err)
	pod := c.running("helm-controller").UID
	c.write(f.repository, "platform/flux.yaml", fmt.Sprintf(bareInstance+instanceFields+"          - %s\n", f.url, patch))
	c.push(f.repository)
	c.await("the operator to restart it", func() bool { return c.running("helm-controller").UID != pod })
	l.timeUpgrade(teams[0])
	l.assertCured(before, l.adviseUnder(teams), "helm-controller")
}
