package bootstrap

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// forecast says what placement would make of the objects in a survey.
func (s *survey) forecast(p *policy.Policy, namespace string, deliverers ...flux.Ref) placement.Outlook {
	layout := placement.Layout{
		Policy:          p,
		Namespace:       namespace,
		NamespaceLabels: map[string]map[string]string{},
		Deliverers:      deliverers,
		Admission:       p.Spec.Placement.Admits(),
	}
	for _, object := range s.sorted() {
		if kind, isFlux := fluxKind(object.Resource); isFlux {
			layout.Objects = append(layout.Objects, object.asApplied(kind))
			layout.NamespaceLabels[object.GetNamespace()] = s.namespaceLabels(object.GetNamespace())
		}
		if object.GetKind() == "Namespace" {
			layout.NamespaceLabels[object.GetName()] = s.namespaceLabels(object.GetName())
		}
	}
	return placement.Forecast(layout)
}

// installers returns what delivers Flux.
func (r *repository) installers() []flux.Ref {
	refs := []flux.Ref{kustomizationRef(r.sync), kustomizationRef(r.installer)}
	if r.instance != nil {
		refs = append(refs, refOf(r.instance.holder.Resource), kustomizationRef(r.instance.holder.by))
	}
	return refs
}

// warnOfOutlook tells of shards that would be idle: all of them, or all but the one that gets a crowded namespace.
func warnOfOutlook(outlook placement.Outlook, policyFile problem.Position) (warnings problem.List) {
	const few = 10
	total := 0
	for _, load := range outlook.Loads {
		total += load.Objects
	}
	if total == 0 {
		warnings.Warn(policyFile, "nothing in the repository would move, so the shards may stay idle",
			"unless your tenants come from elsewhere, widen spec.placement or leave Flux unsharded")
	}
	for _, load := range outlook.Loads {
		for _, heavy := range load.Heaviest {
			if len(outlook.Loads) > 1 && heavy.Objects >= few && 3*heavy.Objects > 2*total {
				warnings.Warn(policyFile,
					fmt.Sprintf("the tenant %s has %d of the %d objects that would move, so one shard would get them all", heavy.Tenant, heavy.Objects, total),
					"to spread what its namespace holds, set spec.placement.shared: ["+heavy.Tenant+"]")
			}
		}
	}
	return warnings
}

// asApplied returns the object with the labels that kustomize-controller gives it.
func (d delivered) asApplied(kind flux.Kind) *flux.Object {
	var wire flux.Wire
	text, err := d.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &wire)
	}
	wire.Metadata.Labels = labels.Merge(wire.Metadata.Labels, labels.Set{
		flux.Kustomization.Group + "/name":      d.by.Name,
		flux.Kustomization.Group + "/namespace": d.by.Namespace,
	})
	return wire.Object(kind, err)
}

// namespaceLabels includes the one that Kubernetes gives every namespace.
func (s *survey) namespaceLabels(name string) labels.Set {
	all := labels.Set{corev1.LabelMetadataName: name}
	if namespace, found := s.objects[flux.Ref{Kind: "Namespace", Name: name}]; found {
		return labels.Merge(namespace.GetLabels(), all)
	}
	return all
}
