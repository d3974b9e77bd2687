//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/sandbox"
)

const (
	shardgenImage   = "registry.example/shardgen:e2e"
	controllerImage = "registry.example/controller:e2e"
	stallingProxy   = "http://proxy." + namespace + ".svc.cluster.local:3128"
)

var realControllers = os.Getenv("E2E_CONTROLLERS")

// installFlux starts a parent as in the incident: behind a proxy that never
// answers, which spares it only because it reaches the API server on loopback.
// It returns the parent as the bundle has it.
func (c cluster) installFlux() *appsv1.Deployment {
	controller := c.build("generator/internal/testing/e2e/controller")
	c.load(controllerImage, controller)

	path := fixture.Path("testdata/bundles/aio.yaml")
	if realControllers != "" {
		c.build(sinkPackage)
		if path = os.Getenv("E2E_BUNDLE"); path == "" {
			path = fixture.Real(c, "flux-aio-2.8.0.yaml")
		}
	} else {
		for _, crd := range sandbox.CRDs() {
			c.apply(c.yaml(crd))
		}
	}
	b, err := bundle.Load(path)
	require.NoError(c, err)
	parent := b.Deployments[0].Deployment
	pod := &parent.Spec.Template.Spec
	for _, container := range pod.Containers {
		binary := controller
		if realControllers != "" {
			binary = c.binaryOf(container)
		}
		c.load(container.Image, binary)
	}
	setEnv(pod, "HTTPS_PROXY", stallingProxy)
	setEnv(pod, "NO_PROXY", ".svc,"+c.serverHost())
	require.NoError(c, os.WriteFile(filepath.Join(c.dir, "bundle.yaml"), c.yaml(parent), 0o600))

	manifests, err := os.ReadFile(path)
	require.NoError(c, err)
	c.apply(manifests)
	c.kubectl("create", "clusterrolebinding", "e2e-flux", "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":"+pod.ServiceAccountName)
	c.kubectl("run", "proxy", "--image="+controllerImage, "--port=3128", "--expose", "--", "--stall=:3128")
	live := parent.DeepCopy()
	setEnv(&live.Spec.Template.Spec, "KUBERNETES_SERVICE_HOST", "127.0.0.1")
	setEnv(&live.Spec.Template.Spec, "KUBERNETES_SERVICE_PORT", "6443")
	c.kubectl("delete", "deployment", parent.Name, "--cascade=foreground")
	c.apply(c.yaml(live))
	c.kubectl("wait", "pod/proxy", "--for=condition=Ready", "--timeout="+patience.String())
	c.running(parent.Name)
	return parent
}

func (c cluster) serverHost() string {
	server, err := url.Parse(c.config.Host)
	require.NoError(c, err)
	return server.Hostname()
}

func setEnv(pod *corev1.PodSpec, name, value string) {
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// naiveClone is the parent's helm-controller, copied as it is and taken off the host network.
func naiveClone(parent *appsv1.Deployment, name string) *appsv1.Deployment {
	clone := parent.DeepCopy()
	labels := map[string]string{"app.kubernetes.io/name": name}
	clone.Name, clone.Spec.Selector.MatchLabels, clone.Spec.Template.Labels = name, labels, labels
	pod := &clone.Spec.Template.Spec
	container := *flux.Container(pod, flux.HelmController)
	container.Args = flux.Args(container.Args).Set(flux.SelectorFlag, keyLabel+"="+name)
	pod.HostNetwork, pod.Affinity, pod.Containers = false, nil, []corev1.Container{container}
	return clone
}

// initOverlay has shardgen write its overlay, and wraps that in the suite's own:
// the proxy is injected into shardgen's pods too, and the CronJob waits for its cue.
func (c cluster) initOverlay() {
	c.build("cmd/shardgen")
	c.load(shardgenImage, "")
	out, code := c.shardgen("init", "--bundle", filepath.Join(c.dir, "bundle.yaml"), "--image", shardgenImage, filepath.Join(c.overlay(), "shardgen"))
	require.Zero(c, code, out)
	kustomization := fmt.Sprintf(`resources: [shardgen]
configMapGenerator:
  - {name: shardgen-settings, namespace: %s, behavior: merge, literals: [SHARDGEN_SETTLE=3s, "HTTPS_PROXY=%s", NO_PROXY=.svc]}
patches:
  - patch: "{apiVersion: batch/v1, kind: CronJob, metadata: {name: shardgen, namespace: %[1]s}, spec: {suspend: true}}"
`, namespace, stallingProxy)
	require.NoError(c, os.WriteFile(filepath.Join(c.overlay(), "kustomization.yaml"), []byte(kustomization), 0o600))
}

func (c cluster) overlay() string { return filepath.Join(c.dir, "overlay") }

func (c cluster) writePolicy(spec ...string) {
	spec = append(spec, "probes: {startup: {period: 1s}}") // so that no rollout waits for a probe
	require.NoError(c, os.WriteFile(filepath.Join(c.overlay(), "shardgen", "policy.yaml"), []byte(fixture.PolicyText(spec...)), 0o600))
}

// merge delivers a policy as Flux would: the upgrade Job is replaced.
func (c cluster) merge(spec ...string) {
	c.writePolicy(spec...)
	c.kubectl("delete", "job", upgradeJob, "--ignore-not-found")
	c.kubectl("apply", "--server-side", "--force-conflicts", "-k", c.overlay())
}
