package shard

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
)

const oldestFlux = "Flux 2.4"

// history is what a controller's older versions lack.
type history struct {
	// selects is the first version with a watch selector, and ignores are later ones that disregard it.
	selects string
	ignores []string
	// dependsAcross is the first version whose dependsOn sees the objects of other shards.
	dependsAcross string
}

var histories = map[string]history{
	flux.HelmController:           {selects: "0.32.0", ignores: []string{"0.37.0", "0.37.1"}, dependsAcross: "1.1.0"},
	"kustomize-controller":        {selects: "1.0.0", dependsAcross: "1.4.0"},
	flux.SourceController:         {selects: "1.0.0"},
	"image-reflector-controller":  {selects: "0.27.0"},
	"image-automation-controller": {selects: "0.32.0"},
}

func checkVersion(controller flux.Controller, parent *bundle.Deployment, p *policy.Policy, problems *problem.List) {
	container := flux.Container(&parent.Spec.Template.Spec, controller.Name)
	running, err := version.ParseGeneric(flux.Version(container.Image))
	if err != nil {
		return // a digest, or a tag of the user's own
	}
	before := func(first string) bool { return first != "" && running.LessThan(version.MustParseGeneric(first)) }
	at := parent.At(containerPath(container.Name) + ".image")
	it := fmt.Sprintf("%s v%s", controller.Name, running)
	ignores := fmt.Sprintf("%s ignores %s, so every shard would reconcile everything", it, flux.SelectorFlag)
	const upgrade = "upgrade to " + oldestFlux + " or later"

	switch past := histories[controller.Name]; {
	case before(controller.Since):
		problems.Refuse(at, ignores, fmt.Sprintf("upgrade it to %s (Flux 2.9), or take it out of spec.controllers", controller.Since))
	case before(past.selects):
		problems.Refuse(at, fmt.Sprintf("%s has no %s, so a shard would not start", it, flux.SelectorFlag), upgrade)
	case slices.Contains(past.ignores, running.String()):
		problems.Refuse(at, ignores, upgrade)
	case before(past.dependsAcross) && p.Spec.Placement != nil && len(p.Keys()) > 0:
		problems.Refuse(at, it+" is older than "+oldestFlux+": dependsOn cannot cross shards, so placement would part what must stay together",
			upgrade+", or use a policy with no spec.placement")
	case before(past.dependsAcross):
		problems.Warn(at, it+" is older than "+oldestFlux+": dependsOn cannot cross shards, and its CRD may refuse a canary", upgrade)
	}
}
