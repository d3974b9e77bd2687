//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fluxcd/pkg/tar"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// These scenarios need real controllers.

// serve returns the address of a server that pods can reach.
func (c cluster) serve(handler http.Handler) string {
	// The node reaches the suite at the API server's address, if they share a network.
	listener, err := net.Listen("tcp", net.JoinHostPort(c.serverHost(), "0"))
	require.NoError(c, err)
	server := httptest.NewUnstartedServer(handler)
	server.Listener = listener
	server.Start()
	c.Cleanup(server.Close)
	return listener.Addr().String()
}

// alert makes a Flux Alert on a Kustomization, and returns the function that tells what it has sent.
func (c cluster) alert(kustomization string) (sent func() string) {
	var mutex sync.Mutex
	var bodies bytes.Buffer
	address := c.serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		_, _ = bodies.ReadFrom(r.Body)
	}))
	c.apply(fmt.Appendf(nil, `apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Provider
metadata: {name: suite, namespace: %s}
spec: {type: generic, address: "http://%s"}
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata: {name: suite, namespace: %[1]s}
spec: {providerRef: {name: suite}, eventSources: [{kind: Kustomization, name: %[3]s}]}
`, namespace, address, kustomization))
	return func() string {
		mutex.Lock()
		defer mutex.Unlock()
		return bodies.String()
	}
}

// source makes an OCIRepository, and returns the function that publishes a folder to it.
func (c cluster) source(repository string) (publish func(dir string)) {
	tag, err := name.NewTag(c.serve(registry.New(registry.Logger(log.New(io.Discard, "", 0))))+"/"+repository, name.Insecure)
	require.NoError(c, err)

	return func(dir string) {
		var archive bytes.Buffer
		_, err := tar.Tar(dir, &archive)
		require.NoError(c, err)
		artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive.Bytes(), types.DockerLayer))
		require.NoError(c, err)
		require.NoError(c, remote.Write(tag, artifact))
		c.apply(fmt.Appendf(nil, `apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %s, namespace: %s}
spec: {interval: 3s, url: "oci://%s", insecure: true, layerSelector: {operation: copy}}
`, repository, namespace, tag.Repository))
	}
}

func installRelease(c cluster) {
	c.source("chart")(fixture.Dir(c, map[string]string{
		"hello/Chart.yaml":           "{apiVersion: v2, name: hello, version: 1.0.0}",
		"hello/templates/hello.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hello}",
	}))
	c.apply(fmt.Appendf(nil, `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: hello, namespace: %s, labels: {%s: shard1}}
spec: {interval: 5s, chartRef: {kind: OCIRepository, name: chart}}
`, namespace, keyLabel))
	c.kubectl("wait", "helmrelease/hello", "--for=condition=Ready", "--timeout="+patience.String())
	assert.NotEmpty(c, get[corev1.ConfigMap](c, "hello").UID)
	assert.Contains(c, c.kubectl("logs", "deployment/"+shard1), `"name":"hello"`)

	out, code := c.shardgen("status", "--ping")
	c.Log(out)
	assert.Zero(c, code, "a healthy fleet raises no alarm")

	c.kubectl("label", "helmrelease/hello", keyLabel+"=shrad1", "--overwrite")
	out, code = c.shardgen("status")
	c.Log(out)
	assert.Equal(c, 5, code, "the release is still Ready, and nothing serves it")
	c.kubectl("label", "helmrelease/hello", keyLabel+"=shard1", "--overwrite")
	c.kubectl("delete", "helmrelease/hello", "ocirepository/chart")
}

// withoutProxy answers the warning that the shards lose the parent's proxy.
const withoutProxy = `controllers: [{name: helm-controller, env: {deny: ["*_PROXY", "SOURCE_*_LOCALHOST", "KUBERNETES_SERVICE_*"]}}]`

func deliverThroughFlux(c cluster) {
	publish, alerted := c.source("fleet"), c.alert("shardgen")
	c.apply(fmt.Appendf(nil, `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shardgen, namespace: %s}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: OCIRepository, name: fleet}
  healthChecks: [{apiVersion: batch/v1, kind: Job, name: %s, namespace: %[1]s}]
`, namespace, upgradeJob))

	for _, concurrent := range []string{"8", "9"} {
		previous := get[batchv1.Job](c, upgradeJob).UID
		c.writePolicy(two, withoutProxy, "concurrent: "+concurrent)
		publish(c.overlay())
		c.await("a new upgrade Job", func() bool {
			current := get[batchv1.Job](c, upgradeJob).UID
			return current != "" && current != previous
		})
		run := c.finished(upgradeJob)
		assert.Equal(c, []int32{0}, run.exits)
		assert.NotContains(c, run.log, "warning")
		assert.Contains(c, c.running(shard0).Spec.Containers[0].Args, "--concurrent="+concurrent)
		c.kubectl("wait", "kustomization/shardgen", "--for=condition=Ready", "--timeout="+patience.String())
	}
	c.Run("and an Alert carries its event", func(t *testing.T) {
		if _, err := os.Stat(filepath.Join(realControllers, "notification-controller")); err != nil {
			t.Skip(err)
		}
		c.in(t).await("the Alert", func() bool { return strings.Contains(alerted(), "ShardsChanged") })
	})
}
