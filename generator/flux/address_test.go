package flux_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flux-shardgen/shardgen/generator/flux"
)

func TestAnAddressIsFoundInAnyForm(t *testing.T) {
	for text, want := range map[string]flux.Address{
		"":                             {},
		":9090":                        {Port: 9090},
		"flux.ns.svc.":                 {Host: "flux.ns.svc."},
		"http://localhost:7300/events": {Scheme: "http", Host: "localhost", Port: 7300},
		"http://localhost:7300?a=b":    {Scheme: "http", Host: "localhost", Port: 7300},
		"http://u:p@ss@proxy:3128":     {Scheme: "http", Host: "proxy", Port: 3128},
		"[::1]:80":                     {Host: "::1", Port: 80},
		"http://[::1]/":                {Scheme: "http", Host: "::1"},
		"https://flux":                 {Scheme: "https", Host: "flux", Port: 443},
		"https://flux:80":              {Scheme: "https", Host: "flux", Port: 80},
		"host:99999":                   {Host: "host"},
	} {
		assert.Equal(t, want, flux.ParseAddress(text), text)
	}
}

func TestLoopbackIsKnownInEverySpelling(t *testing.T) {
	for _, text := range []string{"localhost", "LOCALHOST.:80", "127.0.0.1", "http://127.8.9.1:80", "::1", "[::ffff:127.0.0.1]:80"} {
		assert.True(t, flux.ParseAddress(text).Loopback(), text)
	}
	for _, text := range []string{"", ":9090", "localhost.example", "10.0.0.1", "http://localhost@proxy.example"} {
		assert.False(t, flux.ParseAddress(text).Loopback(), text)
	}
}

func TestAHostNamesAServiceOnlyInItsOwnNamespace(t *testing.T) {
	for _, rest := range []string{"", ".ns", ".ns.svc", ".ns.svc.cluster.local."} {
		name, suffix, ok := flux.Address{Host: "flux" + rest}.Service("ns")
		assert.True(t, ok, rest)
		assert.Equal(t, "flux", name)
		assert.Equal(t, rest, suffix)
	}
	for _, host := range []string{"", "localhost", "flux.other.svc", "flux.ns.example", "10.0.0.1", "fd00::1", "$(POD_IP)"} {
		_, _, ok := flux.Address{Host: host}.Service("ns")
		assert.False(t, ok, host)
	}
}

func TestTheAddressInAFlagHasItsVariablesExpanded(t *testing.T) {
	c := &corev1.Container{Args: args("--storage-adv-addr flux.$(NS).svc"), Env: []corev1.EnvVar{fieldVar("NS", "metadata.namespace")}}
	assert.Equal(t, flux.Address{Host: "flux.gitops.svc"}, flux.AddressOf(c, flux.AdvertiseFlag, "gitops"))
}

func TestAServerPortGoesByNameWhereItHasOne(t *testing.T) {
	ports := []corev1.ContainerPort{{Name: "http", ContainerPort: 9090}, {Name: "artifacts", ContainerPort: 7000}, {ContainerPort: 7001}}
	for line, want := range map[string]intstr.IntOrString{
		"":                     intstr.FromString("http"),
		"--storage-addr=:7000": intstr.FromString("artifacts"),
		"--storage-addr=:7001": intstr.FromInt32(7001),
	} {
		assert.Equal(t, want, flux.ServerPort(&corev1.Container{Args: args(line), Ports: ports}, flux.StorageFlag), line)
	}
}
