package process

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

func TestAnUnreachableServerFailsWithinTheTimeout(t *testing.T) {
	stalling, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer stalling.Close()

	for _, address := range []string{"http://" + stalling.Addr().String(), unusedURL()} {
		kubeconfig := file(t, "kubeconfig", fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: %q}}]`, address))
		for _, args := range [][]string{applying(t, two), append([]string{"diff"}, applying(t, two)[1:]...), {"status"}, {"uninstall"}} {
			start := time.Now()
			out, code := run(t, shardgen, append(args, "--kubeconfig", kubeconfig, "--timeout=500ms")...)
			assert.Equal(t, 1, code, out)
			assert.Contains(t, out, "cannot reach the API server at "+address)
			assert.Less(t, time.Since(start), 10*time.Second, "far below any timeout but the one given")
		}
	}
}

func TestSignals(t *testing.T) {
	holder := func(t *testing.T) *string {
		var lease coordinationv1.Lease
		require.NoError(t, box.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "shardgen-default"}, &lease))
		return lease.Spec.HolderIdentity
	}
	// interrupt signals a run that waits at a gate.
	interrupt := func(t *testing.T, signal syscall.Signal) int {
		node := reset(t)
		cmd := command(shardgen, append(applying(t, two), "--settle=1m")...)
		require.NoError(t, cmd.Start())
		assert.Eventually(t, func() bool { return node.Starts(shard0) > 0 }, time.Minute, 10*time.Millisecond)
		assert.NotNil(t, holder(t))
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
		return cmd.ProcessState.ExitCode()
	}

	t.Run("SIGTERM releases the Lease", func(t *testing.T) {
		assert.Equal(t, 1, interrupt(t, syscall.SIGTERM))
		assert.Nil(t, holder(t))
	})
	t.Run("a killed run's Lease expires", func(t *testing.T) {
		interrupt(t, syscall.SIGKILL)
		assert.NotNil(t, holder(t))
		assert.Contains(t, must(t, shardgen, applying(t, two)...), "waiting for the Lease")
	})
}

func TestShardsAreRepairedWhileTheirBundleCannotBeFetched(t *testing.T) {
	const source = "source-controller-shard0"
	reset(t)
	apply := applying(t, two, "controllers: [{name: helm-controller}, {name: source-controller}]")
	must(t, shardgen, apply...)
	must(t, box.Kubectl, "-n", namespace, "scale", "deployment/"+source, "--replicas=0")

	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer down.Close()
	must(t, box.Kubectl, "create", "-f", file(t, "source.yaml", "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet}}"))
	status := fmt.Sprintf(`{"status":{"artifact":{"url":%q,"digest":%q}}}`, down.URL, digest.FromString("fleet"))
	must(t, box.Kubectl, "patch", "gitrepository/fleet", "--subresource=status", "--type=merge", "--patch", status)

	apply = append(apply, "--bundle=cluster:GitRepository/default/fleet")
	out, code := run(t, shardgen, append(apply, "--policy", file(t, "typo.yaml", fixture.PolicyText("shard: {count: 2}")))...)
	assert.Equal(t, 3, code, "a refused policy is still refused as such\n%s", out)

	lease := []string{"-n", namespace, "patch", "lease/shardgen-default", "--type=merge", "--patch"}
	must(t, box.Kubectl, append(lease, fmt.Sprintf(`{"spec":{"holderIdentity":"another","renewTime":%q}}`, time.Now().Format(metav1.RFC3339Micro)))...)
	out = must(t, shardgen, append(apply, "--skip-if-locked")...)
	assert.Contains(t, out, "another holds the Lease")
	assert.NotContains(t, out, "repaired")
	must(t, box.Kubectl, append(lease, `{"spec":{"holderIdentity":null}}`)...)

	out, code = run(t, shardgen, apply...)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "the bundle cannot be fetched")
	assert.Equal(t, "1", must(t, box.Kubectl, "-n", namespace, "get", "deployment/"+source, "-o=jsonpath={.spec.replicas}"))
}
