package bootstrap

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhereFluxIsScrapedTheShardsAreTooAndThePageIsOn(t *testing.T) {
	const (
		byApp       = "selector: {matchExpressions: [{key: app, operator: In, values: [helm-controller, kustomize-controller, source-controller]}]}"
		inFlux      = "namespaceSelector: {matchNames: [flux-system]}, "
		stackSource = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: chart}, " +
			"spec: {url: 'oci://registry.example/charts/kube-prometheus-stack'}}\n"
		fromSource = "chartRef: {kind: OCIRepository, name: chart}"
		fromChart  = "chart: {spec: {chart: kube-prometheus-stack}}"
	)
	monitor := func(labels, spec string) string {
		return "---\n{apiVersion: monitoring.coreos.com/v1, kind: PodMonitor, metadata: {name: flux, labels: {" + labels + "}}, spec: {" + spec + "}}\n"
	}
	stack := func(spec string) string {
		return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: stack}, spec: {" + spec + "}}\n"
	}
	type labels = map[string]string
	for name, c := range map[string]struct {
		manifests string
		// want has the labels of each kind that the overlay gains.
		want map[string]labels
	}{
		"kube-prometheus-stack's defaults": {
			monitor("release: prom", inFlux+byApp) + stack(fromChart+", releaseName: prom"),
			map[string]labels{"PodMonitor": {"release": "prom"}, "PrometheusRule": {"release": "prom"}},
		},
		"flux2-monitoring-example, which takes rules by another label than monitors": {
			monitor("app.kubernetes.io/component: monitoring", inFlux+byApp) + stackSource + stack(fromSource),
			map[string]labels{
				"PodMonitor":     {"app.kubernetes.io/component": "monitoring"},
				"PrometheusRule": {"app.kubernetes.io/component": "monitoring", "release": "stack"},
			},
		},
		"a release with a target and a selector of its own": {
			monitor("", inFlux+byApp) + stack(fromChart+", targetNamespace: ops, values: {prometheus: {prometheusSpec: {ruleSelector: {matchLabels: {a: b}}}}}"),
			map[string]labels{"PodMonitor": {}, "PrometheusRule": {"release": "ops-stack", "a": "b"}},
		},
		"a Prometheus of one's own, a variable, and a label that is Flux's": {
			monitor("team: '${team}', kustomize.toolkit.fluxcd.io/prune: disabled, year: '2024'", "namespaceSelector: {any: true}, "+byApp) +
				"---\n{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: main}, spec: {ruleSelector: {matchLabels: {role: rules}}}}\n",
			map[string]labels{"PodMonitor": {"team": "ops", "year": "2024"}, "PrometheusRule": {"team": "ops", "year": "2024", "role": "rules"}},
		},
		"a monitor that takes the shards already": {monitor("a: b", inFlux+"selector: {}"), map[string]labels{"PrometheusRule": {"a": "b"}}},
		"a monitor of another namespace":          {monitor("a: b", byApp) + stack(fromChart), map[string]labels{}},
		"a monitor of other pods":                 {monitor("a: b", inFlux+"selector: {matchLabels: {app: web}}"), map[string]labels{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, tree{
				clusterDir + "/infra.yaml": delivers("monitoring", "./monitoring", ownSource, "targetNamespace: monitoring", "postBuild: {substitute: {team: ops}}"),
				"monitoring/all.yaml":      c.manifests,
			})
			assert.Empty(t, r.bootstrap().Warnings)
			got := map[string]labels{}
			for _, object := range r.commit().overlay.Resources() {
				if object.GetGvk().Group == "monitoring.coreos.com" {
					got[object.GetKind()] = object.GetLabels()
				}
			}
			assert.Equal(t, c.want, got)
			assert.Empty(t, r.bootstrap().Changes)
		})
	}
}
