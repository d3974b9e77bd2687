package bootstrap

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const ownSource = "sourceRef: {kind: GitRepository, name: flux-system}"

// delivers returns a Flux Kustomization in Flux's namespace.
func delivers(name, path string, spec ...string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: '%s', namespace: flux-system}, spec: {path: '%s', %s}}\n",
		name, path, strings.Join(spec, ", "))
}

func TestANetworkRuleThatShutsOutTheJobIsNamed(t *testing.T) {
	const (
		fluxPods = "{matchLabels: {app: kustomize-controller}}"
		jobPods  = "{matchLabels: {app.kubernetes.io/name: shardgen}}"
		dns      = "egress: [{ports: [{port: 53}]}]"
	)
	rule := func(kind, name, spec string) string {
		return "---\n{apiVersion: example.com/v1, kind: " + kind + ", metadata: {name: " + name + ", namespace: flux-system}, spec: {" + spec + "}}\n"
	}
	egress := rule("NetworkPolicy", "out", "podSelector: "+fluxPods+", egress: [{}]")
	for name, c := range map[string]struct{ rules, want string }{
		"egress, with only DNS for all": {egress + rule("NetworkPolicy", "dns", "podSelector: {}, "+dns), "NetworkPolicy out allows egress"},
		"Cilium's":                      {rule("CiliumNetworkPolicy", "out", "endpointSelector: "+fluxPods+", "+dns), "CiliumNetworkPolicy out allows egress"},
		"the way to the artifact":       {rule("NetworkPolicy", "in", "podSelector: {}, ingress: [{from: [{podSelector: "+fluxPods+"}]}]"), "in allows ingress"},
		"with the remedy":               {egress + rule("NetworkPolicy", "job", "podSelector: "+jobPods+", "+dns), ""},
		"with Flux's own rule for all":  {egress + rule("NetworkPolicy", "all", "podSelector: {}, egress: [{}]"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, tree{clusterDir + "/network.yaml": delivers("network", "./network", ownSource), "network/rules.yaml": c.rules})
			var named []string
			for _, warning := range r.bootstrap(r.withPolicy("default")).Warnings {
				if strings.Contains(warning.Message, "not for shardgen's") {
					named = append(named, warning.Message)
				}
			}
			if c.want == "" {
				assert.Empty(t, named)
			} else if assert.Len(t, named, 1) {
				assert.Contains(t, named[0], c.want)
			}
		})
	}
}

// release returns a HelmRelease in a namespace.
func release(namespace string) string {
	return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: '" + namespace + "'}, spec: {interval: 1h}}\n"
}

func TestTheOutlookCoversAllThatTheRepositoryDelivers(t *testing.T) {
	const elsewhere = "sourceRef: {kind: GitRepository, name: elsewhere}"
	r := newRepo(t, tree{
		clusterDir + "/all.yaml": delivers("apps", "./apps", ownSource, "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}") +
			delivers("again", "./again", "sourceRef: {kind: GitRepository, name: by-https}") +
			delivers("generated", "./part", "sourceRef: {kind: ExternalArtifact, name: parts}") +
			delivers("foreign", "./hidden", elsewhere) + delivers("remote", "./remote", ownSource) +
			delivers("other-cluster", "./hidden", ownSource, "kubeConfig: {secretRef: {name: other}}") +
			"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: flux-system}, data: {team: nested}}\n" +
			"---\n{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: parts, namespace: flux-system}, spec: {" +
			"sources: [{alias: all, kind: GitRepository, name: flux-system}], artifacts: [{name: parts, copy: [{from: '@all/copied/**', to: '@artifact/part/'}]}]}}\n",
		"apps/all.yaml": delivers("${team}", "./${team}", ownSource, "targetNamespace: '${team}'") +
			delivers("flux-system", "./"+clusterDir, ownSource) +
			"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: by-https, namespace: flux-system}, spec: {url: 'https://git.example/fleet.git'}}\n",
		"nested/web.yaml":           release("default"),
		"again/web.yaml":            release("team-again") + release("kube-system"),
		"copied/web.yaml":           release("team-copied"),
		"hidden/web.yaml":           release("team-hidden"),
		"remote/kustomization.yaml": "resources: ['file:///absent/base']",
	})
	result := r.bootstrap()
	assert.Empty(t, result.Warnings)
	tenants := slices.Collect(maps.Keys(result.Outlook.Tenants))
	assert.Subset(t, tenants, []string{"nested", "team-again", "team-copied"})
	for _, absent := range []string{"default", "team-hidden", "kube-system"} {
		assert.NotContains(t, tenants, absent)
	}
	assert.NotEmpty(t, result.Outlook.Staying)
	assert.Equal(t, []string{"flux-system/foreign", "flux-system/remote"}, result.Unread)
}

func TestAPlacementThatMatchesNothingIsWarnedOf(t *testing.T) {
	r := newRepo(t, nil)
	result := r.bootstrap(r.withPolicy("default", "placement: {namespaces: ['tenant-*'], objects: all}"))
	assert.Regexp(t, `^\S+overlay/policy.yaml: warning: nothing in the repository would move`, result.Warnings.Error())

	r.write(tree{policyFile: policyText("default", "placement: {namespaceSelector: kubernetes.io/metadata.name=team-a, objects: all}")})
	result = r.bootstrap()
	assert.Empty(t, result.Warnings)
	assert.Equal(t, map[string]string{"team-a": "shard0"}, result.Outlook.Tenants)
}
