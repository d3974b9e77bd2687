package bootstrap

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/yamledit"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

const podMonitorKind = "PodMonitor"

type podMonitor struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Selector          metav1.LabelSelector
		NamespaceSelector struct {
			Any        bool
			MatchNames []string
		}
	}
}

func (m podMonitor) scrapes(namespace string, pod labels.Set) bool {
	namespaces := m.Spec.NamespaceSelector
	own := len(namespaces.MatchNames) == 0 && m.Metadata.Namespace == namespace
	return (own || namespaces.Any || slices.Contains(namespaces.MatchNames, namespace)) && selects(&m.Spec.Selector, pod)
}

// addMonitoring turns on the alerts where the repository has Flux scraped, and a monitor for the shards
// if they would be missed. Both get the labels by which that Prometheus takes the repository's own.
func (s *site) addMonitoring(ctx context.Context, wanted files, cluster *survey, b *bundle.Bundle, fleet *shard.Fleet) error {
	monitors := slices.DeleteFunc(decodeAll[podMonitor](ctx, cluster, podMonitorKind), func(m podMonitor) bool {
		return !slices.ContainsFunc(b.Deployments, func(d *bundle.Deployment) bool {
			return d.Namespace == fleet.Namespace && m.scrapes(d.Namespace, d.Spec.Template.Labels)
		})
	})
	if len(monitors) == 0 {
		return nil
	}
	taken := labels.Set{}
	maps.Copy(taken, monitors[0].Metadata.Labels)
	maps.DeleteFunc(taken, func(key, _ string) bool { return strings.HasPrefix(key, kustomizev1.GroupVersion.Group+"/") })

	missed := func(s shard.Shard) bool {
		return !slices.ContainsFunc(monitors, func(m podMonitor) bool { return m.scrapes(fleet.Namespace, s.Deployment.Spec.Template.Labels) })
	}
	if slices.ContainsFunc(fleet.Shards, missed) {
		if err := s.enable(wanted, "components/podmonitor/podmonitor.yaml", yamledit.Merge(taken, "metadata", "labels")); err != nil {
			return err
		}
	}
	return s.enable(wanted, "components/alerts/rules.yaml", yamledit.Merge(labels.Merge(taken, ruleLabels(ctx, cluster)), "metadata", "labels"))
}

type prometheusSpec struct{ RuleSelector metav1.LabelSelector }

// stackRelease is what is read of a HelmRelease that may be one of kube-prometheus-stack.
type stackRelease struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		ReleaseName, TargetNamespace string
		Chart                        struct{ Spec struct{ Chart string } }
		ChartRef                     flux.Ref
		Values                       struct {
			Prometheus struct{ PrometheusSpec prometheusSpec }
		}
	}
}

// ruleLabels returns those by which the repository's Prometheus takes rules. They need not be
// its monitors': flux2-monitoring-example leaves only the rules to the chart's own default.
func ruleLabels(ctx context.Context, cluster *survey) labels.Set {
	for _, release := range decodeAll[stackRelease](ctx, cluster, flux.HelmRelease.Kind) {
		spec := release.Spec
		chart := spec.Chart.Spec.Chart
		spec.ChartRef.Namespace = cmp.Or(spec.ChartRef.Namespace, release.Metadata.Namespace)
		if source, found := cluster.objects[spec.ChartRef]; found {
			chart, _ = source.GetString("spec.url")
		}
		if strings.HasSuffix(chart, "kube-prometheus-stack") {
			name := cmp.Or(spec.ReleaseName, strings.TrimPrefix(spec.TargetNamespace+"-"+release.Metadata.Name, "-"))
			return labels.Merge(labels.Set{"release": name}, spec.Values.Prometheus.PrometheusSpec.RuleSelector.MatchLabels)
		}
	}
	for _, prometheus := range decodeAll[struct{ Spec prometheusSpec }](ctx, cluster, "Prometheus") {
		return prometheus.Spec.RuleSelector.MatchLabels
	}
	return nil
}

// decodeAll returns the objects of a kind as Flux applies them. One that cannot be read is its own controller's to report.
func decodeAll[T any](ctx context.Context, cluster *survey, kind string) (all []T) {
	for _, object := range cluster.sorted() {
		if object.GetKind() != kind {
			continue
		}
		applied := object.DeepCopy()
		_ = substitute(ctx, cluster.withVariables(object.by), applied)
		if common := object.by.Spec.CommonMetadata; common != nil {
			_ = applied.SetLabels(labels.Merge(applied.GetLabels(), common.Labels))
		}
		var decoded T
		if yaml.Unmarshal([]byte(applied.MustYaml()), &decoded) == nil {
			all = append(all, decoded)
		}
	}
	return all
}

// enable turns on one of the components of the overlay in wanted, and fits its manifest to the cluster.
func (s *site) enable(wanted files, manifest string, edits ...yamledit.Edit) (err error) {
	name := path.Join(s.overlay, overlay.BaseDir, manifest)
	if wanted[name], err = yamledit.Apply(wanted[name], edits...); err != nil {
		return err
	}
	return s.list(wanted, s.overlay, "components", path.Join(overlay.BaseDir, path.Dir(manifest)))
}
