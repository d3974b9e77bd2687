//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxcd/pkg/tar"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

const (
	stockBundle, aioBundle = "flux-2.8.8.yaml", "flux-aio-2.8.0.yaml"
	sinkImage              = "registry.example/sink:e2e"
	sinkPackage            = "generator/internal/testing/e2e/sink"
)

// connectReal is connect for the scenarios that need real controllers.
func connectReal(t *testing.T) cluster {
	t.Helper()
	if realControllers == "" {
		t.Skip("it needs real controllers: set E2E_CONTROLLERS to a folder of static Flux binaries")
	}
	c := connect(t)
	c.build("cmd/shardgen")
	c.load(sinkImage, c.build(sinkPackage))
	return c
}

// loadFlux puts the images of a published bundle on the node, and returns its manifests.
func (c cluster) loadFlux(name string) string { return c.loadImagesOf(fixture.Real(c, name)) }

func (c cluster) loadImagesOf(path string) string {
	b, err := bundle.Load(path)
	require.NoError(c, err)
	for _, d := range b.Deployments {
		for _, container := range d.Spec.Template.Spec.Containers {
			c.load(container.Image, c.binaryOf(container))
		}
	}
	manifests, err := os.ReadFile(path)
	require.NoError(c, err)
	return string(manifests)
}

// binaryOf returns a container's real controller. The sink can play those that do none of the scenarios' work.
func (c cluster) binaryOf(container corev1.Container) string {
	name, _, _ := strings.Cut(filepath.Base(container.Image), ":")
	binary := filepath.Join(realControllers, name)
	_, err := os.Stat(binary)
	if err != nil && slices.Contains([]string{"notification-controller", "source-watcher"}, name) {
		return filepath.Join(c.dir, "sink")
	}
	require.NoError(c, err)
	return binary
}

func (c cluster) startFlux(manifests []byte) {
	c.apply(manifests)
	c.awaitDeployments()
}

func (c cluster) awaitDeployments() {
	c.Helper()
	c.kubectl("rollout", "status", "deployment", "--timeout="+patience.String())
}

// charts is a Helm repository that holds testdata/app.
type charts struct {
	url    string
	digest digest.Digest
	// delay is how long its index takes, in nanoseconds.
	delay *atomic.Int64
}

func (c cluster) serveCharts() charts {
	var archive bytes.Buffer
	_, err := tar.Tar("testdata", &archive)
	require.NoError(c, err)
	delay := &atomic.Int64{}
	files := http.NewServeMux()
	files.HandleFunc("/app.tgz", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(archive.Bytes()))
	})
	files.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(time.Duration(delay.Load()))
		fmt.Fprint(w, "apiVersion: v1\nentries: {app: [{apiVersion: v2, name: app, version: 1.0.0, urls: [app.tgz]}]}\n")
	})
	return charts{"http://" + c.serve(files), digest.FromBytes(archive.Bytes()), delay}
}
