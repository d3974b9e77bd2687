// Package bootstrap works out the changes to a cluster's repository with which its next
// commit installs shardgen. It needs no cluster, and writes nothing to the repository.
package bootstrap

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/changeset"
	"github.com/flux-shardgen/shardgen/cmd/shardgen/internal/overlay"
	"github.com/flux-shardgen/shardgen/generator/bundle"
	"github.com/flux-shardgen/shardgen/generator/flux"
	"github.com/flux-shardgen/shardgen/generator/placement"
	"github.com/flux-shardgen/shardgen/generator/policy"
	"github.com/flux-shardgen/shardgen/generator/problem"
	"github.com/flux-shardgen/shardgen/generator/shard"
)

// Request is what the user asks for.
type Request struct {
	ClusterDir string
	Image      overlay.Image
	// PolicyFile may be empty.
	PolicyFile string
}

// Result is a checked set of changes.
type Result struct {
	Changes changeset.Set
	// Policy is the one that the overlay will hold, at PolicyFile.
	Policy     *policy.Policy
	PolicyFile string
	Warnings   problem.List
	// Restarts is set if the changes restart Flux's own controllers.
	Restarts bool
	// WhyLive says why the shards will follow the live parents, and not the repository. It is "" if they will not.
	WhyLive string
	// Outlook is what would move, if the policy has a placement.
	Outlook placement.Outlook
	// Unread names the Flux Kustomizations whose objects could not be seen.
	Unread []string
}

// state is what Flux makes of the cluster's folder.
type state struct {
	bundle *bundle.Bundle
	// top is what stands at the cluster's root, and objects is that with all that the installer applies.
	top, objects objects
}

// files is content by path in the repository. Nil content deletes.
type files = map[string][]byte

// Plan returns the changes. It has built the repository with and without them,
// and refuses with a [problem.List] unless they do just what they should.
func Plan(ctx context.Context, request Request) (*Result, error) {
	scratch, err := os.MkdirTemp("", "shardgen-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	trial, err := open(ctx, request.ClusterDir, scratch)
	if err != nil {
		return nil, err
	}
	before, err := trial.baseline(ctx)
	if err != nil {
		return nil, err
	}
	site, err := trial.findSite(before.objects)
	if err != nil {
		return nil, err
	}
	chosen, err := site.choosePolicy(request.PolicyFile, before.bundle)
	if err != nil {
		return nil, err
	}

	wanted := files{}
	listWarnings, err := trial.listFlux(wanted)
	if err != nil {
		return nil, err
	}
	if err := site.addOverlay(wanted, before.bundle, chosen, request.Image); err != nil {
		return nil, err
	}
	parentWarnings, err := trial.addParents(ctx, wanted, before, chosen.Policy)
	if err != nil {
		return nil, err
	}

	result, err := trial.try(ctx, wanted, before, chosen.Policy, site)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(trial.checkCommit(ctx, wanted), trial.checkSharing(wanted, site)); err != nil {
		return nil, err
	}
	result.Warnings.Add(slices.Concat(listWarnings, parentWarnings, trial.warnOfTerraform())...)
	result.Changes, err = changeset.Plan(trial.top, wanted)
	result.Restarts = slices.ContainsFunc(result.Changes, patchesParents)
	site.warnOfBase(result)
	return result, err
}

// patchesParents reports whether a change adds to the parents' patch, wherever that is.
func patchesParents(c changeset.Change) bool {
	const probe = "/startupProbe"
	return filepath.Base(c.Path) == parentsFile || bytes.Count(c.New, []byte(probe)) > bytes.Count(c.Old, []byte(probe))
}

// baseline returns the cluster as its owner has it, without the parent patches and the anchor of an earlier run.
func (a *artifact) baseline(ctx context.Context) (state, error) {
	emptied := files{}
	for _, name := range []string{a.parentsPath(), a.anchorPath()} {
		if exists(a.onDisk(name)) {
			emptied[name] = []byte("# emptied\n")
		}
	}
	if err := a.stage(emptied); err != nil {
		return state{}, err
	}
	found, err := a.state(ctx, slices.DeleteFunc(slices.Clone(a.patches), isOurs))
	if err != nil {
		return state{}, err
	}
	a.whyLive, err = a.findWhyLive(ctx, found.bundle)
	return found, err
}

// state builds the copy. An instance, if there is one, has the given patches.
func (a *artifact) state(ctx context.Context, patches []types.Patch) (s state, err error) {
	built, err := a.folder(a.root, a.sync).Build(ctx)
	if err != nil {
		return s, err
	}
	s.top = built.Objects
	switch {
	case a.instance != nil:
		if built, err = a.buildOutline(ctx, patches); err == nil {
			s.top = slices.Concat(s.top, built.Objects)
		}
	case a.installer != a.sync:
		if built, err = a.folder(a.root, a.installer).Build(ctx); err == nil {
			s.objects = built.Objects
		}
	}
	if err != nil {
		return s, err
	}
	s.objects = slices.Concat(s.top, s.objects)
	s.bundle, err = built.Bundle(a.postBuild(ctx))
	return s, err
}

// try makes the changes in the copy, and returns what the cluster would make of them.
func (a *artifact) try(ctx context.Context, wanted files, before state, p *policy.Policy, s *site) (*Result, error) {
	if err := a.stage(wanted); err != nil {
		return nil, err
	}
	after, err := a.state(ctx, a.patches)
	if err != nil {
		return nil, err
	}
	cluster := a.survey(ctx, after.top, false)
	after.bundle.Neighbours = a.neighbours(cluster)
	fleet, err := shard.Build(after.bundle, p, p.Keys())
	if err != nil {
		return nil, err
	}
	delivery, err := findKustomization(after.objects, fleet.Namespace, overlay.Name)
	if err != nil {
		return nil, err
	}
	if delivery == nil || pathOf(delivery) != s.overlay {
		return nil, a.refuse(a.cluster, "its kustomization would rename or redirect the Flux Kustomization "+overlay.Name,
			"leave that one out of its patches")
	}
	warnings, err := a.checkAnchor(after, p, wanted)
	if err != nil {
		return nil, err
	}
	if err := a.checkChanges(before, after, p, delivery); err != nil {
		return nil, err
	}
	job, err := a.upgradeJob(ctx, cluster, delivery)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.addHandover(wanted, before.bundle, after.bundle), s.addMonitoring(ctx, wanted, cluster, after.bundle, fleet)); err != nil {
		return nil, err
	}
	result := &Result{
		Policy:     p,
		PolicyFile: a.onDisk(path.Join(s.overlay, overlay.PolicyFile)),
		Warnings:   slices.Concat(fleet.Warnings, warnings, a.warnOfNetwork(cluster, after.bundle, job), s.warnOfNoAlarm(after.bundle)),
		Unread:     cluster.unread,
		WhyLive:    a.whyLive,
	}
	if p.Spec.Placement != nil && len(p.Keys()) > 0 {
		result.Outlook = cluster.forecast(p, fleet.Namespace, append(a.installers(), kustomizationRef(delivery))...)
		result.Warnings.Add(warnOfOutlook(result.Outlook, problem.Position{File: result.PolicyFile})...)
	}
	return result, nil
}

// upgradeJob returns the Job that the overlay builds, or why it builds none.
func (a *artifact) upgradeJob(ctx context.Context, cluster *survey, delivery *kustomizev1.Kustomization) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	if built, found := cluster.objects[flux.Ref{Kind: "Job", Namespace: delivery.Namespace, Name: "shardgen-upgrade"}]; found {
		return job, yaml.Unmarshal([]byte(built.MustYaml()), job)
	}
	_, err := a.build(ctx, a.root, delivery)
	return nil, cmp.Or(err,
		a.refuse(pathOf(delivery), "builds no Job shardgen-upgrade in "+delivery.Namespace, "let its kustomization neither rename nor drop that"))
}
