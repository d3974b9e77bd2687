package bootstrap

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

// placeOf returns the folder from which an object is applied.
func (r *repository) placeOf(object delivered) problem.Position {
	if source := sourceOf(object.by); source.Kind == "ExternalArtifact" {
		return problem.Position{File: source.String() + "/" + pathOf(object.by)}
	}
	return problem.Position{File: r.onDisk(pathOf(object.by))}
}

// neighbours returns the monitors and network rules of the whole cluster.
func (r *repository) neighbours(s *survey) []bundle.Neighbour {
	var all []bundle.Neighbour
	for _, object := range s.sorted() {
		if !bundle.IsNeighbour(object.GetKind()) {
			continue
		}
		// One that cannot be read is its own controller's to report.
		if b, err := bundle.Read("", strings.NewReader(object.MustYaml())); err == nil {
			b.Neighbours[0].At = r.placeOf(object)
			all = append(all, b.Neighbours[0])
		}
	}
	return all
}

// networkRule is what a NetworkPolicy and a CiliumNetworkPolicy have in common.
type networkRule struct {
	Spec struct {
		PodSelector, EndpointSelector *metav1.LabelSelector
		// Only whether an entry is empty is read, since an empty one allows everything.
		Egress  []map[string]json.RawMessage
		Ingress []struct {
			From          []networkingv1.NetworkPolicyPeer
			FromEndpoints []*metav1.LabelSelector
		}
	}
}

// passage is a way that a network rule opens to the pods that it selects.
type passage struct {
	rule delivered
	way  string
	pods *metav1.LabelSelector
	// wide is false if the rule may open only a part of the way.
	wide bool
}

// warnOfNetwork names each rule that opens a way to kustomize-controller and not to the
// Job, which needs the same two: to the API server, and to source-controller.
func (r *repository) warnOfNetwork(s *survey, b *bundle.Bundle, job *batchv1.Job) problem.List {
	own := job.Spec.Template.Labels
	parent := podLabels(b, flux.KustomizeController)
	var closed []passage
	open := map[string]bool{}
	for _, p := range passages(s, job.Namespace, podLabels(b, flux.SourceController)) {
		switch {
		case !selects(p.pods, own) && selects(p.pods, parent):
			closed = append(closed, p)
		case selects(p.pods, own) && (p.wide || !selects(p.pods, parent)):
			open[p.way] = true
		}
	}
	var warnings problem.List
	for _, p := range closed {
		if !open[p.way] {
			warnings.Warn(r.placeOf(p.rule),
				fmt.Sprintf("%s %s allows %s for Flux's pods and not for shardgen's, so no run may work",
					p.rule.GetKind(), p.rule.GetName(), p.way),
				`add one like it for "matchLabels: {app.kubernetes.io/name: shardgen}"`)
		}
	}
	return warnings
}

func passages(s *survey, namespace string, sourceController labels.Set) []passage {
	var found []passage
	for _, object := range s.sorted() {
		var rule networkRule
		applies := strings.HasSuffix(object.GetKind(), "NetworkPolicy") && cmp.Or(object.GetNamespace(), namespace) == namespace
		if !applies || yaml.Unmarshal([]byte(object.MustYaml()), &rule) != nil {
			continue
		}
		pods := cmp.Or(rule.Spec.PodSelector, rule.Spec.EndpointSelector)
		for _, egress := range rule.Spec.Egress {
			found = append(found, passage{object, "egress", pods, len(egress) == 0})
		}
		if !selects(pods, sourceController) {
			continue
		}
		for _, ingress := range rule.Spec.Ingress {
			clients := ingress.FromEndpoints
			for _, peer := range ingress.From {
				clients = append(clients, peer.PodSelector)
			}
			for _, client := range clients {
				found = append(found, passage{object, "ingress to source-controller", client, true})
			}
		}
	}
	return found
}

func podLabels(b *bundle.Bundle, controller string) labels.Set {
	parent, err := b.Parent(controller, "")
	if err != nil {
		return nil
	}
	return parent.Spec.Template.Labels
}

func selects(selector *metav1.LabelSelector, pod labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(pod)
}
