package bootstrap

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
)

// checkChanges refuses any difference but the parents' selector and
// probes, the anchor, and the Kustomization that delivers shardgen.
func (r *repository) checkChanges(before, after state, p *policy.Policy, delivery *kustomizev1.Kustomization) error {
	if r.instance != nil { // its patches were checked as they were added
		return nil
	}
	patched, err := r.patchedControllers(p)
	if err != nil {
		return err
	}
	var parents []flux.Ref
	for _, controller := range patched {
		if parent, err := before.bundle.KeyedBy(p.Spec.Shards.KeyLabel).Parent(controller.Name, controller.Parent); err == nil {
			parents = append(parents, flux.Ref{Kind: "Deployment", Namespace: parent.Namespace, Name: parent.Name})
		}
	}
	was := contents(before.objects, parents)
	is := contents(after.objects, parents)
	anchor := findAnchor(after.objects, p)
	for _, object := range slices.Concat(before.objects, after.objects) {
		if id := object.CurId().String(); was[id] != is[id] && refOf(object) != kustomizationRef(delivery) && object != anchor {
			return r.refuse(r.cluster, "the changes would also alter "+subject(object),
				`patch the parents yourself, with what "shardgen render --parent-patch" prints, and run this again`)
		}
	}
	return nil
}

// contents returns each object's text by its id, less the fields of a parent that are meant to change.
func contents(built objects, parents []flux.Ref) map[string]string {
	texts := map[string]string{}
	for _, object := range built {
		if slices.Contains(parents, refOf(object)) {
			object = object.DeepCopy()
			stripParentPatch(&object.RNode)
		}
		texts[object.CurId().String()] = object.MustYaml()
	}
	return texts
}

// stripParentPatch takes out what a parent patch sets. The bundle's reader has checked the parent's shape.
func stripParentPatch(parent *yaml.RNode) {
	containers, _ := parent.Pipe(yaml.Lookup("spec", "template", "spec", "containers"))
	for _, node := range containers.Content() {
		container := yaml.NewRNode(node)
		_ = container.PipeE(yaml.Clear("startupProbe"))
		_ = container.PipeE(yaml.Lookup("livenessProbe"), yaml.Clear("terminationGracePeriodSeconds"))
		if args := container.Field("args"); args != nil {
			list := args.Value.YNode()
			list.Content = slices.DeleteFunc(list.Content, func(arg *yaml.Node) bool {
				return strings.HasPrefix(arg.Value, flux.SelectorFlag+"=")
			})
			_ = container.PipeE(yaml.FieldClearer{Name: "args", IfEmpty: true})
		}
	}
}

func subject(object *resource.Resource) string {
	return strings.ReplaceAll(object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName(), "//", "/")
}
