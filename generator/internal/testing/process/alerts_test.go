package process

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/internal/companion"
	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const rulesPath = "deploy/components/alerts/rules.yaml"

func TestAlertRules(t *testing.T) {
	var rule struct {
		Spec json.RawMessage `json:"spec"`
	}
	rules := fixture.Text(t, rulesPath)
	require.NoError(t, yaml.Unmarshal([]byte(rules), &rule))
	dir := fixture.Dir(t, map[string]string{"rules.yaml": string(rule.Spec),
		"tests.yaml": read(t, "testdata/rules_test.yaml"), "stacks.yaml": read(t, "testdata/stacks_test.yaml")})
	must(t, fixture.Tool(t, "promtool"), "test", "rules", filepath.Join(dir, "tests.yaml"), filepath.Join(dir, "stacks.yaml"))

	links := regexp.MustCompile(`docs/runbook.md#(\S+)`).FindAllStringSubmatch(rules, -1)
	assert.Len(t, links, strings.Count(rules, "- alert:"))
	for _, link := range links {
		assert.Regexp(t, `(?im)^## `+strings.ReplaceAll(link[1], "-", " ")+`$`, fixture.Text(t, "docs/runbook.md"))
	}
}

func TestEachPanelOfTheDashboardShowsAShard(t *testing.T) {
	var configMap corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal(fixture.Kustomize(t, fixture.Path("deploy/components/dashboard")), &configMap))
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(configMap.Data["shardgen.json"]), &dashboard))

	grafana := strings.NewReplacer("$namespace", namespace, "$__rate_interval", "4m")
	tests := read(t, "testdata/dashboard_test.yaml")
	for _, panel := range dashboard.Panels {
		require.Contains(t, tests, "<"+panel.Title+">")
		tests = strings.Replace(tests, "<"+panel.Title+">", strconv.Quote(grafana.Replace(panel.Targets[0].Expr)), 1)
	}
	must(t, fixture.Tool(t, "promtool"), "test", "rules", file(t, "tests.yaml", tests))
}

func TestTheManualsAlertOnSuspendedReleasesLeavesOutCanariesAlone(t *testing.T) {
	// These are the labels that Cozystack has kube-state-metrics give.
	suspended := func(namespace, name string) string {
		return fmt.Sprintf(`gotk_resource_info{customresource_kind="HelmRelease", suspended="true", exported_namespace=%q, name=%q}`, namespace, name)
	}
	canary, tenants := suspended("cozy-fluxcd", companion.CanaryName(shard0)), suspended("tenant-a", "web-canary")
	tests := fmt.Sprintf(`tests:
  - interval: 1m
    input_series: [{series: %q, values: "1"}, {series: %[2]q, values: "1"}]
    promql_expr_test: [{expr: %[3]q, exp_samples: [{labels: %[2]q, value: 1}]}]
`, canary, tenants, recipe(t, "docs/monitoring.md", "Alerts on suspended objects", "promql")[0])
	must(t, fixture.Tool(t, "promtool"), "test", "rules", file(t, "tests.yaml", tests))
}

func TestThePodMonitorScrapesEachShardsMetricsAndNoParent(t *testing.T) {
	var monitor struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Relabelings []struct{ Regex string } }
		}
	}
	require.NoError(t, yaml.Unmarshal(fixture.Kustomize(t, fixture.Path("deploy/components/podmonitor")), &monitor))
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Spec.Selector)
	require.NoError(t, err)
	kept := regexp.MustCompile("^(?:" + monitor.Spec.PodMetricsEndpoints[0].Relabelings[0].Regex + ")$")
	scraped := func(pod corev1.PodTemplateSpec) (ports []string) {
		for _, port := range pod.Spec.Containers[0].Ports {
			if selector.Matches(labels.Set(pod.Labels)) && kept.MatchString(port.Name) {
				ports = append(ports, fmt.Sprint(port.ContainerPort))
			}
		}
		return ports
	}

	p := fixture.Policy(t, two, "controllers: [{name: source-controller}, {name: kustomize-controller}, {name: helm-controller}]")
	for _, path := range []string{fixture.WithParentPatches(t, fixture.Real(t, "flux-2.8.8.yaml"), p), fixture.Real(t, "flux-aio-2.8.0.yaml")} {
		b, err := bundle.Load(path)
		require.NoError(t, err)
		fleet, err := shard.Build(b, p, p.Keys())
		require.NoError(t, err)
		require.Len(t, fleet.Shards, 6)
		for _, s := range fleet.Shards {
			pod := s.Deployment.Spec.Template
			const fluxDefault = 8080
			metrics := cmp.Or(flux.AddressOf(&pod.Spec.Containers[0], flux.MetricsFlag, namespace).Port, fluxDefault)
			assert.Equal(t, []string{fmt.Sprint(metrics)}, scraped(pod), s.Deployment.Name)
			parent, err := b.Parent(s.Controller, "")
			require.NoError(t, err)
			assert.Empty(t, scraped(parent.Spec.Template))
		}
	}
}
